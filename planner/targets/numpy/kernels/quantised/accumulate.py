"""Exact sums of products, block by block: the core of every quantised product.

numpy's integer `matmul` is very slow. So blocks are widened to a float type, each is kept shallow
enough for its sums to be exact in that type, and the blocks' sums are added up in int64.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ir.dtypes import Array, DType
from planner.targets.numpy.kernels.quantised.blockwise import WORD, shaped
from planner.targets.numpy.kernels.quantised.patches import Axis, Patches
from planner.targets.numpy.kernels.quantised.rescale import TERMS, FloatRescaler, rescaler
from planner.targets.numpy.scratch import CACHE_BYTES, Block, blocks, extents
from planner.targets.shared.fixed_point.products import ProductParameters
from planner.targets.shared.fixed_point.scaling import Rescale

# What a block costs in numpy calls, as the number of elements that could be copied in that time.
_BLOCK_COST = 30_000


@dataclass(frozen=True)
class BlockSizes:
    """Of a whole product or of a block: `depth` terms for each position and channel."""

    positions: int
    channels: int
    depth: int
    dtype: DType
    """Of the input."""
    depthwise: bool = False
    """Each channel has patches of its own."""

    @property
    def carrier(self) -> np.dtype[np.floating]:
        return np.dtype(np.float32 if self.dtype is DType.INT8 else np.float64)

    @property
    def patch_size(self) -> int:
        return self.depth * (self.channels if self.depthwise else 1)

    def lane_lengths(self) -> tuple[int, ...]:
        """Sums, their spare and the multipliers, in int64; then patches, weights and products."""
        outputs = self.positions * self.channels
        floats = (self.positions * self.patch_size, self.channels * self.depth, outputs)
        return (outputs, outputs, TERMS * self.channels, *floats)

    @property
    def nbytes(self) -> int:
        lengths = self.lane_lengths()
        return WORD * sum(lengths[:3]) + self.carrier.itemsize * sum(lengths[3:])

    def whole(self) -> "BlockSizes":
        """The largest useful block, which is never empty."""
        largest_term = ((1 << self.dtype.bits) - 1) ** 2
        exact_depth = (2 << np.finfo(self.carrier).nmant) // largest_term
        return replace(
            self,
            positions=max(self.positions, 1),
            channels=max(self.channels, 1),
            depth=min(max(self.depth, 1), exact_depth),
        )

    def block_within(self, nbytes: int) -> "BlockSizes":
        """The block that fits and promises the least work."""
        whole = self.whole()
        fitting = []
        for channels in _halvings(whole.channels):
            for depth in _halvings(whole.depth):
                block = BlockSizes(0, channels, depth, self.dtype, self.depthwise)
                fixed = block.nbytes
                positions = (nbytes - fixed) // (replace(block, positions=1).nbytes - fixed)
                if positions > 0:
                    fitting.append(replace(block, positions=min(positions, whole.positions)))
        return min(fitting, key=self._cost)

    def block_count(self, nbytes: int) -> int:
        """Storing a block of sums costs about as much as adding to it."""
        outer, inner = self._counts(self.block_within(min(nbytes, CACHE_BYTES)))
        return outer * (inner + 1)

    def _counts(self, block: "BlockSizes") -> tuple[int, int]:
        outer = -(-self.positions // block.positions) * -(-self.channels // block.channels)
        return outer, -(-self.depth // block.depth)

    def _cost(self, block: "BlockSizes") -> int:
        outer, inner = self._counts(block)
        copied = block.positions * block.patch_size + 2 * block.positions * block.channels
        if inner > 1:
            copied += block.channels * block.depth
        return outer * (_BLOCK_COST + inner * (_BLOCK_COST + copied))


def _halvings(count: int) -> Iterator[int]:
    yield count
    while count > 1:
        count = (count + 1) // 2
        yield count


class Accumulator:
    """Computes products of up to the given sizes in its scratch, which holds nothing in between."""

    def __init__(
        self,
        sizes: BlockSizes,
        zero_points: tuple[int, tuple[int, ...]],
        rescale: Rescale | None,
        scratch: Array,
    ) -> None:
        """The zero points are the input's and the weights'. With no `rescale`, sums are stored."""
        self._block = sizes.block_within(min(scratch.size, CACHE_BYTES))
        self._input_zero = zero_points[0]
        self._weight_zeros = np.array(zero_points[1], self._block.carrier)
        self._zeros = self._weight_zeros if any(zero_points[1]) else None
        """Those of the channels at hand."""
        self._rescale = rescaler(rescale) if rescale else None
        lanes = []
        for index, length in enumerate(self._block.lane_lengths()):
            dtype = np.dtype(np.int64) if index < 3 else self._block.carrier
            lanes.append(scratch[: length * dtype.itemsize].view(dtype))
            scratch = scratch[length * dtype.itemsize :]
        self._sums, self._spare, self._terms, self._patches, self._weights, self._products = lanes

    @staticmethod
    def of(sizes: BlockSizes, parameters: ProductParameters, scratch: Array) -> "Accumulator":
        zero_points = (parameters.input_zero_point, parameters.weight_zero_points)
        return Accumulator(sizes, zero_points, parameters.rescale, scratch)

    def multiply(self, x: Array, weights: Array, bias: Array | None, out: Array) -> None:
        """`x[rows, depth]` by `weights[channels, depth]`, into `out[rows, channels]`."""
        self.correlate(x[None], [Axis(len(x), 1)], weights[:, None], bias, out[None])

    def correlate(
        self,
        image: Array,
        axes: list[Axis],
        weights: Array,
        bias: Array | None,
        out: Array,
        selected: slice = slice(None),
    ) -> None:
        """Slide `weights[channels, *taps, inputs]` over the image. Channels come last in both.

        Only the `selected` channels of `out` are computed, and `weights` has just those. The bias
        broadcasts to `out`, and may be `out` itself.
        """
        patches = Patches(image, axes, self._input_zero)
        if bias is not None:
            bias = np.broadcast_to(bias, out.shape)
        numbers = range(out.shape[-1])[selected]
        for (part,) in blocks(weights.shape[:1], self._block.channels):
            chosen = numbers[part]
            channels = slice(chosen.start, chosen.stop, chosen.step)
            if self._rescale:
                self._rescale.select(channels, shaped(self._terms, (TERMS, len(chosen))))
            if len(self._weight_zeros) > 1:
                self._zeros = self._weight_zeros[channels]
            for box, sums, spare in self._block_sums(patches, weights, part, out.shape[:-1]):
                start = None if bias is None else bias[*box, channels]
                self._store(sums, spare, start, out[*box, channels])

    def _store(self, sums: Array, spare: Array, bias: Array | None, out: Array) -> None:
        if isinstance(self._rescale, FloatRescaler) and out.dtype == np.float32:
            np.copyto(out, self._rescale.unrounded(sums, spare).reshape(out.shape))
            if bias is not None:
                out += bias
            return
        if bias is not None:
            np.copyto(spare.reshape(out.shape), bias)
            sums += spare
        if self._rescale:
            self._rescale(sums, spare)
        np.copyto(out, sums.reshape(out.shape), casting="unsafe")

    def _block_sums(
        self, patches: Patches, weights: Array, part: slice, positions: tuple[int, ...]
    ) -> Iterator[tuple[Block, Array, Array]]:
        """For each box of positions, its sums `[positions, channels]` and a spare like them."""
        loaded: Block | None = None
        for box in blocks(positions, self._block.positions):
            shape = (math.prod(extents(box)), part.stop - part.start)
            sums, spare = shaped(self._sums, shape), shaped(self._spare, shape)
            products = shaped(self._products, shape)
            sums.fill(0)
            for terms in blocks(weights.shape[1:], self._block.depth):
                if terms != loaded:
                    loaded, matrix = terms, self._widened(weights[part, *terms])
                if self._block.depthwise:
                    seen = self._centred(patches.by_tap(self._patches, box, terms[:-1], part))
                    seen *= matrix[:, None]
                    np.add.reduce(seen, axis=0, out=products)
                else:
                    seen = patches.by_position(self._patches, box, terms[:-1], terms[-1])
                    np.matmul(self._centred(seen), matrix, out=products)
                np.copyto(spare, products, casting="unsafe")
                sums += spare
            yield box, sums, spare

    def _centred(self, seen: Array) -> Array:
        if self._input_zero:
            seen -= self._input_zero
        return seen

    def _widened(self, weights: Array) -> Array:
        """As a matrix `[depth, channels]`, laid out as suits its use."""
        count = len(weights)
        if self._block.depthwise:
            weights = weights.transpose(*range(1, weights.ndim), 0)
        wide = shaped(self._weights, weights.shape)
        np.copyto(wide, weights)
        matrix = wide.reshape(-1, count) if self._block.depthwise else wide.reshape(count, -1).T
        if self._zeros is not None:
            matrix -= self._zeros
        return matrix
