"""What a release promises. A line may be added to the fixture, and none may ever be removed.

`python -m tests.test_public_api` prints the present lines.
"""

import dataclasses
import enum
import importlib
import inspect

import typer

import planner
from passes.settings import Technique
from planner.cli.app import app
from tests.support.needs import ROOT

# Classes whose constructors and other members are the passes' business.
ONLY = {
    "Graph": {"inputs", "outputs", "name"},
    "Tensor": {"name", "type"},
    "TensorType": {"dtype", "shape", "quantisation", "nbytes", "rank", "size"},
}
INTERNAL = {"Plan.memory", "Plan.model", "Plan.options", "Plan.bound_target", "Builder.fresh_name"}


def parameters(name, function):
    yield name
    for position, each in enumerate(inspect.signature(function).parameters.values()):
        if each.name != "self" and not each.name.startswith("_"):
            place = "keyword" if each.kind is each.KEYWORD_ONLY else position
            default = "" if each.default is each.empty else f" = {each.default!r}"
            yield f"{name}({place}: {each.name}{default})"


def class_lines(name, kind):
    if issubclass(kind, Exception):
        yield from (f"{name} is {base.__name__}" for base in kind.__mro__[1:-2])
    elif issubclass(kind, enum.Enum):
        yield from (f"{name}.{each.name} = {each.value}" for each in kind)
    else:
        if name not in ONLY and name != "Plan":
            yield from parameters(name, kind)
        fields = (
            [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        )
        for member in ONLY.get(name) or {*dir(kind), *fields}:
            value, full = getattr(kind, member, None), f"{name}.{member}"
            if not member.startswith("_") and full not in INTERNAL:
                yield from parameters(full, value) if callable(value) else [full]


def api_lines():
    for name in planner.__all__:
        value = getattr(planner, name)
        if inspect.isclass(value):
            yield from class_lines(name, value)
        elif callable(value):
            yield from parameters(name, value)
    for name in planner.ops.__all__:
        yield from parameters(f"ops.{name}", getattr(planner.ops, name))
    executorch = importlib.import_module("planner.executorch")
    for name in ("memory_planning_pass", "plan_memory"):
        yield from parameters(f"executorch.{name}", getattr(executorch, name))
    group = typer.main.get_command(app)
    for name, command in {"": group, **group.commands}.items():
        flags = (flag for each in command.params for flag in each.opts if flag.startswith("-"))
        yield from (" ".join(filter(None, ["planner", name, flag])) for flag in flags)
    yield from (f"--without {technique}" for technique in Technique)


def test_the_public_api_is_the_pinned_one():
    pinned = (ROOT / "tests/fixtures/public_api.txt").read_text(encoding="utf-8").splitlines()
    present = set(api_lines())
    assert sorted(set(pinned) - present) == [], "a promise is broken"
    assert sorted(present - set(pinned)) == [], "pin these, or make them private"


if __name__ == "__main__":
    print("\n".join(sorted(set(api_lines()))))
