"""What one node reads and writes, and whether its kernel gets what its contract asks for."""

from collections.abc import Mapping
from typing import NamedTuple

from ir.graph import Node, Tensor
from ir.op import JoinOp, ViewOp
from passes.plan import Role
from passes.target import Accepts, Contract
from passes.verify.places import Fault, Place


class PlacedNode(NamedTuple):
    node: Node
    contract: Contract
    places: Mapping[Tensor, Place]
    """Of its results, and of its operands that are not constants."""

    def reads(self) -> list[tuple[int, Place]]:
        """By operand. A view reads only the elements that it picks."""
        node = self.node
        reads = [(i, self.places[t]) for i, t in enumerate(node.operands) if t.value is None]
        if reads and isinstance(node.op, ViewOp) and not reads[0][1].type.dtype.is_packed:
            picks = self._picks(node.op, reads[0][1])
            if picks is not None:
                return [(0, pick) for pick in picks]
        return reads

    def writes(self) -> list[Place]:
        """Its results; of a join, the parts that are not in place already."""
        if isinstance(self.node.op, JoinOp) and self._can_alias():
            self.places[self.node.results[0]].require_one_to_one()
            return self._missing_parts(self.node.op)
        return [self.places[result] for result in self.node.results]

    def require_nothing_to_do(self) -> None:
        """A skipped node must find all its results in place."""
        op = self.node.op
        if not isinstance(op, JoinOp | ViewOp) or not self._can_alias():
            raise Fault("is skipped, but its kernel must run")
        missing = self._missing_parts(op) if isinstance(op, JoinOp) else self._missing_views(op)
        if missing:
            operands = ", ".join(operand.name for operand in self.node.operands[:8])
            raise Fault(f"is skipped, but {missing[0].name} is not where {operands} would put it")

    def require_runnable(self, scratch_bytes: int) -> None:
        contract = self.contract
        for index, operand in enumerate(self.node.operands):
            if not operand.is_constant:
                self._require_usable(self.places[operand], contract.reads_operand(index))
        for result in self.node.results:
            place = self.places[result]
            self._require_usable(place, contract.writes)
            if place.role is Role.INPUT:
                raise Fault(f"writes {place.name} over the caller's input")
            if (place.role is Role.HEAP) != (contract.allocates or place.type.dtype.is_object):
                raise Fault(f"can't have {place.name} in {place.role} memory")
        if scratch_bytes < (least := contract.least_scratch_bytes):
            raise Fault(f"needs {least} bytes of scratch, but has {scratch_bytes}")

    def may_overlap(self, index: int) -> bool:
        """Whether the kernel allows its first result to lie on this operand as it does."""
        contract = self.contract
        operand, result = self.places[self.node.operands[index]], self.places[self.node.results[0]]
        if index in contract.in_place and operand.is_same_as(result):
            return True
        return (
            index in contract.leads
            and operand.is_dense
            and result.is_dense
            and operand.layout.offset - result.layout.offset >= contract.leads[index]
        )

    def _can_alias(self) -> bool:
        return self.contract.skippable and not any(
            result.type.dtype.is_packed for result in self.node.results
        )

    def _picks(self, op: ViewOp, source: Place) -> list[Place] | None:
        layouts = op.result_layouts(source.type, source.layout)
        if layouts is None:
            return None
        picks = zip(self.node.result_types, layouts, strict=True)
        return [Place.at(source.name, source.memory, *pick) for pick in picks]

    def _missing_parts(self, op: JoinOp) -> list[Place]:
        whole = self.places[self.node.results[0]]
        layouts = op.operand_layouts(self.node.operand_types, whole.layout)
        return [
            part
            for operand, layout in zip(self.node.operands, layouts, strict=True)
            for part in [Place.at(whole.name, whole.memory, operand.type, layout)]
            if operand.type.nbytes and not _holds(self.places.get(operand), part, whole)
        ]

    def _missing_views(self, op: ViewOp) -> list[Place]:
        results = [self.places[result] for result in self.node.results]
        source = self.places.get(self.node.operands[0])
        picks = None if source is None else self._picks(op, source)
        if source is None or picks is None:
            return results
        pairs = zip(results, picks, strict=True)
        return [result for result, pick in pairs if not _holds(result, pick, source)]

    def _require_usable(self, place: Place, accepts: Accepts) -> None:
        if place.type.nbytes and place.layout.offset % self.contract.alignment:
            raise Fault(f"needs {place.name} aligned to {self.contract.alignment} bytes")
        place.require_strides(accepts, "use")


def _holds(tensor: Place | None, part: Place, whole: Place) -> bool:
    """Whether a tensor is this part of `whole`: the same bytes, with the same meaning."""
    return (
        tensor is not None
        and tensor.type.quantisation == whole.type.quantisation
        and tensor.is_same_as(part)
    )
