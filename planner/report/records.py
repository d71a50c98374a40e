"""The answers as JSON. Every key here is promised to users, so each is spelled out."""

from dataclasses import asdict

from planner.report.comparison import Difference, PlanComparison, StepComparison
from planner.report.findings import findings, refusals_at_peak
from planner.report.model import BudgetPoint, Chart, Entry, Replan, Report, Share

Record = dict[str, object]


def figures_record(report: Report) -> Record:
    figures = {key: value for key, value in asdict(report.figures).items() if value is not None}
    return {
        **figures,
        "total_bytes": report.figures.total_bytes,
        "peak_step": report.main.peak_step,
        "options": list(report.flags),
        "costs": list(report.costs),
    }


def step_record(report: Report, step: int) -> Record:
    chart, savings = report.main, report.savings
    record: Record = {
        "step": step,
        "operator": chart.operations[step].label if chart.operations else None,
        "live_bytes": chart.needed_at(step),
        "live": [
            {
                "name": row.entry.name,
                "kind": row.entry.kind,
                "bytes": row.nbytes,
                "offset": row.offset,
                "memory": chart.memory_of(row.entry) or None,
                "tensor_bytes": row.entry.nbytes,
                "tensor_offset": row.entry.offset,
                "use": row.use,
                **_lifetime(row.entry),
            }
            for row in chart.live_at(step)
        ],
    }
    if step == chart.peak_step:
        record["findings"] = findings(chart)
        record["refused_shares"] = [_share(chart, share) for share in refusals_at_peak(chart)]
    if savings:
        record["techniques"] = list(map(_replan, savings.techniques))
        record["alternatives"] = list(map(_replan, savings.options))
        record["budgets"] = list(map(_budget, savings.budgets))
    return record


def tensor_record(chart: Chart, index: int) -> Record:
    entry = chart.entries[index]
    shares, block = chart.shares_of(index), chart.blocks[entry.block]
    return {
        "name": entry.name,
        "graph": chart.name,
        "source_name": entry.source or None,
        "source_index": entry.source_index,
        "kind": entry.kind,
        "dtype": entry.dtype or None,
        "shape": entry.shape if entry.dtype else None,
        "bytes": entry.nbytes,
        "space": block.role,
        "offset": entry.offset,
        "memory": chart.memory_of(entry) or None,
        "memory_reason": block.reason or None,
        "traffic_bytes": block.traffic_bytes,
        "byte_strides": entry.strides or None,
        "producer": None if entry.producer is None else _step(chart, entry.producer),
        "readers": [_step(chart, step) for step in entry.readers],
        **_lifetime(entry),
        "same_buffer": [other.name for other in chart.sharers_of(entry)],
        "shares": [_share(chart, share) for share in shares if not share.refusal],
        "refused_shares": [_share(chart, share) for share in shares if share.refusal],
        "not_shared": entry.unshared or None,
    }


def comparison_record(comparison: PlanComparison) -> Record:
    before, after = comparison.before, comparison.after
    return {
        "before": figures_record(before),
        "after": figures_record(after),
        "change_bytes": after.figures.arena_bytes - before.figures.arena_bytes,
        "total_change_bytes": after.figures.total_bytes - before.figures.total_bytes,
        "findings": list(comparison.findings),
        "peaks": list(map(_step_comparison, comparison.steps)),
        "in_pieces": list(map(_difference, comparison.in_pieces)),
        "operators": {op: {"before": old, "after": new} for op, old, new in comparison.operators},
        "shares_gained": [_share(after.main, share) for share in comparison.shares_gained],
        "shares_lost": [_share(before.main, share) for share in comparison.shares_lost],
    }


def _lifetime(entry: Entry) -> Record:
    return {"lower": entry.lower, "upper": entry.upper, "kept_alive": entry.keeper or None}


def _step(chart: Chart, step: int) -> Record:
    return {"step": step, "operator": chart.operations[step].label}


def _share(chart: Chart, share: Share) -> Record:
    tensor, other = (
        None if i is None else chart.entries[i].name for i in (share.entry, share.other)
    )
    return {
        "technique": share.technique,
        "step": share.step,
        "tensor": tensor,
        "other": other,
        "summary": share.sentence,
        "refusal": share.refusal,
    }


def _replan(replan: Replan) -> Record:
    figures = replan.figures
    return {
        "options": replan.flags,
        "arena_bytes": replan.arena_bytes,
        "change_bytes": figures and replan.change_bytes,
        "caller_bytes": figures and figures.caller_bytes,
        "total_bytes": figures and figures.total_bytes,
        "total_change_bytes": figures and replan.total_change_bytes,
        "note": replan.note or None,
    }


def _budget(point: BudgetPoint) -> Record:
    return {
        "options": point.flags,
        "total_bytes": point.total_bytes,
        "estimated_slowdown": point.estimated_slowdown,
        "is_this_plan": point.is_this_plan,
    }


def _step_comparison(step: StepComparison) -> Record:
    return {
        "before_step": step.before_step,
        "after_step": step.after_step,
        "differences": list(map(_difference, step.differences)),
    }


def _difference(row: Difference) -> Record:
    return {
        "name": row.name,
        "before_bytes": row.before.nbytes,
        "after_bytes": row.after.nbytes,
        "reason": row.before.fate or row.after.fate or None,
    }
