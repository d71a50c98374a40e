"""Finding the tensor that a user named, or saying what became of it."""

from collections.abc import Mapping

from ir.errors import InputError
from ir.graph import Tensor
from ir.names import brief, did_you_mean
from planner.formats.sizes import format_size
from planner.report.model import Chart, Report


def find_entry(report: Report, name: str, sources: Mapping[str, Tensor]) -> tuple[Chart, int]:
    """The outermost graph that has the name, and its index there. `sources` are the model's."""
    entries = [(chart, *pair) for chart in report.charts for pair in enumerate(chart.entries)]
    for chart, index, entry in entries:
        if entry.name == name:
            return chart, index
    # What the reports print in place of a very long name must work too.
    head, cut, tail = name.partition("...")
    fitting = [each for each in entries if cut and _fits(each[2].name, head, tail)]
    fitting = [each for each in fitting if each[2].alias == name] or fitting
    if len(fitting) == 1:
        return fitting[0][:2]
    if pieces := [entry.label for _, _, entry in entries if entry.source == name]:
        raise InputError(
            f"{name} is never whole in this plan: it is computed in pieces. "
            f"Ask about one of them, such as {' or '.join(pieces[:3])}."
        )
    if name in sources and sources[name].is_constant:
        raise InputError(
            f"{name} is a constant of {format_size(sources[name].type.nbytes)}, so it is outside "
            "the arena. Ask about a tensor that a run computes."
        )
    if name in sources:
        raise InputError(
            f"{name} is in the model, but this plan never stores it: its operator was fused or "
            f"removed. With --keep {name} it is stored."
        )
    known = [entry.label for _, _, entry in fitting or entries]
    hint = did_you_mean(name, dict.fromkeys(known))
    noun = "tensor" if report.has_graph else "buffer"
    raise InputError(
        f"{report.title} has no {noun} named {name}.{hint or ' `planner show` lists them all.'}"
    )


def _fits(name: str, head: str, tail: str) -> bool:
    return name.startswith(head) and (name.endswith(tail) or brief(name).endswith(tail))
