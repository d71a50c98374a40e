"""Matrix products: any batch strides, and matrices that are stored by rows or by columns."""

from collections.abc import Sequence

from ir.dtypes import Array
from ir.graph import Node
from ir.op import element_count
from ir.ops.linalg import MatMul
from passes.target import Contract, any_strides
from planner.targets.numpy.calls import Calls, binder
from planner.targets.numpy.kernel import Kernel, kernel, shared
from planner.targets.numpy.products import ProductNode, is_matrix, product_bytes, product_calls
from planner.targets.numpy.scratch import scratch_range

# With a larger block of sums, BLAS is no faster.
_USEFUL_SUMS = 1 << 18


@kernel(MatMul)
@shared
def _matmul(node: Node) -> Kernel:
    product = ProductNode.of(node)
    result = node.results[0].type
    depth = node.operands[0].type.static_shape[-1]
    count = min(element_count(result), _USEFUL_SUMS)
    lines = min(max(result.static_shape[-2:]), 256)
    scratch_needs = scratch_range(
        node, product_bytes(product, depth, 1, 1), product_bytes(product, depth, count, lines)
    )
    contract = Contract(
        reads=(is_matrix, is_matrix, *(any_strides for _ in node.operands[2:])),
        writes=is_matrix,
        in_place=product.in_place(node),
        interleaves=True,
        **scratch_needs,
    )

    def work(operands: Sequence[Array], results: Sequence[Array], scratch: Array) -> Calls:
        (out,) = results
        finish = product.finish(operands, out, (*(1,) * (out.ndim - 1), out.shape[-1]))
        return product_calls(operands[0], operands[1], finish, product.wide, scratch)

    return Kernel(contract, binder(work))
