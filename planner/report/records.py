"""The answers as JSON. Every key here is promised to users, so each is spelled out."""

from dataclasses import asdict

from planner.report.comparison import Comparison, StepComparison
from planner.report.findings import findings, refusals_at_peak
from planner.report.model import Chart, Entry, Replan, Report, Share

Record = dict[str, object]


def figures_record(report: Report) -> Record:
    figures = {key: value for key, value in asdict(report.figures).items() if value is not None}
    return {**figures, "peak_step": report.main.peak_step, "options": list(report.flags)}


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
    return record


def tensor_record(chart: Chart, index: int) -> Record:
    entry = chart.entries[index]
    shares = chart.shares_of(index)
    return {
        "name": entry.name,
        "graph": chart.name,
        "source_name": entry.source or None,
        "source_index": entry.source_index,
        "kind": entry.kind,
        "dtype": entry.dtype or None,
        "shape": entry.shape if entry.dtype else None,
        "bytes": entry.nbytes,
        "space": chart.blocks[entry.block].space,
        "offset": entry.offset,
        "byte_strides": entry.strides or None,
        "producer": None if entry.producer is None else _step(chart, entry.producer),
        "readers": [_step(chart, step) for step in entry.readers],
        **_lifetime(entry),
        "same_buffer": [other.name for other in chart.sharers_of(entry)],
        "shares": [_share(chart, share) for share in shares if not share.refusal],
        "refused_shares": [_share(chart, share) for share in shares if share.refusal],
    }


def comparison_record(comparison: Comparison) -> Record:
    before, after = comparison.before, comparison.after
    return {
        "before": figures_record(before),
        "after": figures_record(after),
        "change_bytes": after.figures.arena_bytes - before.figures.arena_bytes,
        "findings": list(comparison.findings),
        "peaks": list(map(_step_comparison, comparison.steps)),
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
    return {
        "options": replan.flags,
        "arena_bytes": replan.arena_bytes,
        "change_bytes": None if replan.arena_bytes is None else replan.change_bytes,
        "note": replan.note or None,
    }


def _step_comparison(step: StepComparison) -> Record:
    return {
        "before_step": step.before_step,
        "after_step": step.after_step,
        "differences": [
            {
                "name": row.name,
                "before_bytes": row.before.nbytes,
                "after_bytes": row.after.nbytes,
                "reason": row.before.fate or row.after.fate or None,
            }
            for row in step.differences
        ],
    }
