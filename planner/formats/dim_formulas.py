"""Dimensions that are written as formulas of others, such as `past_length + 1`."""

import ast
import operator
import re
from collections.abc import Callable, Mapping

from ir.dims import Dim
from ir.errors import GraphError

_ARITHMETIC: dict[type[ast.operator], Callable[[Dim, Dim], Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}
_FORMULA = re.compile(r"[\w\s()]+((\+|-|\*|//)[\w\s()]+){1,16}", re.ASCII)


def names_in(size: str) -> list[str]:
    """Text that is no formula is one name."""
    tree = _parsed(size)
    return [each.id for each in ast.walk(tree) if isinstance(each, ast.Name)] if tree else [size]


def value_of(size: str, dims: Mapping[str, Dim]) -> Dim | None:
    """Of a name or a formula, if `dims` has all that it needs."""
    if size in dims:
        return dims[size]
    tree = _parsed(size)
    return _computed(tree, dims) if tree and all(name in dims for name in names_in(size)) else None


def _parsed(size: str) -> ast.expr | None:
    # A hyphen alone is far more often part of a name than a subtraction.
    if len(size) > 200 or not _FORMULA.fullmatch(size) or re.fullmatch(r"[\w-]+[a-zA-Z]", size):
        return None
    try:
        tree = ast.parse(size.strip(), mode="eval").body
    except SyntaxError:
        return None
    allowed = (ast.BinOp, ast.Name, ast.Load, *_ARITHMETIC)
    for each in ast.walk(tree):
        is_integer = isinstance(each, ast.Constant) and isinstance(each.value, int)
        if not is_integer and not isinstance(each, allowed):
            return None
    return tree


def _computed(tree: ast.expr, dims: Mapping[str, Dim]) -> Dim:
    if isinstance(tree, ast.BinOp):
        left, right = _computed(tree.left, dims), _computed(tree.right, dims)
        if isinstance(tree.op, ast.FloorDiv) and right == 0:
            raise GraphError(f"the dimension {ast.unparse(tree)} divides by zero. Check --dim.")
        return _ARITHMETIC[type(tree.op)](left, right)
    return dims[tree.id] if isinstance(tree, ast.Name) else int(ast.literal_eval(tree))
