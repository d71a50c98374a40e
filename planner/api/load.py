"""Opening a saved plan, whichever release saved it."""

from contextlib import suppress
from dataclasses import replace

from ir.errors import BudgetError, InputError, VerificationError
from passes.verify import verify
from planner.api.plan import Plan
from planner.formats.files import PathLike
from planner.formats.model import Model
from planner.formats.plan_file import REVISION, SavedPlan, blaming_plan_file, read_plan


def load(path: PathLike) -> Plan:
    """Open a saved plan, and verify it. Its weights are mapped read-only, not read.

    If another release saved it and its steps can't be kept, it is planned again in no more
    memory, and its `notes` say so.
    """
    saved = read_plan(path)
    with blaming_plan_file(path):
        if saved.revision == REVISION:
            return _verified(saved)
        saved = replace(saved, model=_with_warnings(saved.model))
        try:
            plan = _verified(saved)
            is_larger = plan.arena_bytes > saved.arena_bytes
        except (InputError, VerificationError):
            return _planned_again(saved)
        if not is_larger:
            return plan
        with suppress(InputError):
            return _planned_again(saved)
    # Only a tflm plan's size is counted anew, from the file that it is exported as.
    note = (
        f"The release that saved this plan recorded {saved.arena_bytes:,} bytes, but TensorFlow "
        f"Lite Micro needs {plan.arena_bytes:,} for its export. Compile the model again to see why."
    )
    return replace(plan, _load_notes=(note,))


def _verified(saved: SavedPlan) -> Plan:
    plan = Plan(saved.read_steps(), saved.model, saved.options, saved.unshared_bytes)
    verify(plan.memory, plan.bound_target)
    return plan


def _with_warnings(model: Model) -> Model:
    """Those of TFLM's faults that the release which saved it didn't know."""
    if not model.attachments:
        return model
    # Imported here, since running a saved plan otherwise needs no flatbuffer.
    from planner.formats.tflite.faults import fault_notes
    from planner.formats.tflite.file import SOURCE_FILE, blaming, source_file

    if SOURCE_FILE not in model.attachments:
        return model
    with blaming("its model"):
        found = fault_notes(source_file(model))
    return replace(model, notes=tuple(dict.fromkeys((*model.notes, *found))))


def _planned_again(saved: SavedPlan) -> Plan:
    # Imported here, since running a saved plan otherwise needs none of the passes.
    from planner.api.compile import plan_model

    note = (
        "Another release saved this plan, and its steps can't be kept, so its model was planned "
        f"again, within the same {saved.arena_bytes:,} bytes. Save it to keep the result."
    )
    for budget in dict.fromkeys((saved.options.budget, saved.arena_bytes, "min")):
        with suppress(BudgetError):
            plan = plan_model(saved.model, replace(saved.options, budget=budget))
            if plan.arena_bytes <= saved.arena_bytes:
                return replace(plan, _load_notes=(note,))
    raise InputError(
        f"this release can't plan it in the {saved.arena_bytes:,} bytes that it was saved with. "
        "To accept a larger arena, give the file to `planner compile` with a --budget."
    )
