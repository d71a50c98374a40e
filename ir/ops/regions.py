"""Operators that pool the regions of an image that another operand gives."""

from dataclasses import dataclass

from ir.op import Op, Types, require, require_count, require_same_dtype


@dataclass(frozen=True)
class RoiAlign(Op):
    """Cuts each region into `size` bins, and averages bilinear samples of each bin.

    Operands: NCHW images, regions `[count, 4]` as (x1, y1, x2, y2), and each region's image.
    """

    size: tuple[int, int]
    scale: float = 1.0
    """From the regions' coordinates to the image's."""
    samples: int = 0
    """Along each axis of a bin. 0 is one for each pixel."""
    half_pixel: bool = True
    """Pixels are centred on halves. Without that, a region is at least one pixel across."""

    def infer(self, operands: Types) -> Types:
        require_count(operands, 3)
        x, regions, images = operands
        require_same_dtype((x, regions))
        require(x.rank == 4 and x.dtype.is_float, "it needs NCHW images of floats")
        require(
            images.rank == 1 and images.dtype.is_integer and regions.shape == (*images.shape, 4),
            "it needs four coordinates and an image index for each region",
        )
        require(min(self.size) > 0 <= self.samples, "its sizes must be positive")
        return (x.with_shape((*images.shape, x.shape[1], *self.size)),)
