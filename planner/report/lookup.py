"""Finding the tensor that a user named, or saying what became of it."""

from collections.abc import Mapping

from ir.errors import InputError
from ir.graph import Tensor
from ir.names import did_you_mean, is_short_for
from planner.formats.sizes import format_size
from planner.report.model import Chart, Relation, Report


def find_entry(report: Report, name: str, sources: Mapping[str, Tensor]) -> tuple[Chart, int]:
    """The outermost graph that has the name, and its index there. `sources` are the model's."""
    entries = [(chart, *pair) for chart in report.charts for pair in enumerate(chart.entries)]
    for chart, index, entry in entries:
        if entry.name == name:
            return chart, index
    # What the reports print in place of a very long name must work too.
    fitting = [each for each in entries if each[2].alias == name]
    fitting = fitting or [each for each in entries if is_short_for(name, each[2].name)]
    # A loop's operands and results are in its chart too.
    if len({entry.name for _, _, entry in fitting}) == 1:
        return fitting[0][:2]
    shown = [each for each, t in sources.items() if not t.is_constant and is_short_for(name, each)]
    source = shown[0] if len(shown) == 1 and name not in sources else name
    made_of_it = [each for each in entries if each[2].source == source]
    if len(made_of_it) == 1 or any(each[2].relation is not Relation.PIECE for each in made_of_it):
        return min(made_of_it, key=lambda each: each[2].relation is Relation.PIECE)[:2]
    if pieces := list(dict.fromkeys(entry.label for _, _, entry in made_of_it)):
        raise InputError(
            f"{name} is never whole in this plan: it is computed in pieces. "
            f"Ask about one of them, such as {' or '.join(pieces[:3])}."
        )
    if source in sources and sources[source].is_constant:
        raise InputError(
            f"{name} is a constant of {format_size(sources[source].type.nbytes)}, so it is outside "
            "the arena. Ask about a tensor that a run computes."
        )
    if source in sources:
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
