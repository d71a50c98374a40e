"""Values that are known only during a run, as C expressions of its variables."""

from collections.abc import Iterable

from ir.dims import Applied, Dim, Expr, Symbol, lower

_MACROS = {"min": "LEAST", "max": "MOST", "floordiv": "FLOOR_DIVIDE"}


class Formulas:
    def __init__(self, dims: Iterable[Symbol] = ()) -> None:
        self.variables = {dim.name: index for index, dim in enumerate(dims)}
        """The index of each in the C array `v`. The model's bounded dimensions come first."""
        self.dim_count = len(self.variables)
        self._known: dict[str, int] = {}

    def variable(self, symbol: Symbol) -> int:
        return self.variables.setdefault(symbol.name, len(self.variables))

    def word(self, text: str) -> str:
        """The word of a table that stands for this C expression."""
        return f"FORMULA({self._known.setdefault(text, len(self._known))})"

    def cases(self) -> str:
        return "\n".join(f"    case {i}: return {text};" for text, i in self._known.items())

    def spelled(self, dim: Dim) -> str:
        if not isinstance(dim, Expr):
            return str(dim)
        terms = []
        for factors, coefficient in dim.terms:
            scale = [] if factors and abs(coefficient) == 1 else [str(abs(coefficient))]
            product = " * ".join([*scale, *map(self._factor, factors)])
            terms.append(f"{'-' if coefficient < 0 else '+'} {product}")
        return " ".join(terms).removeprefix("+ ")

    def _factor(self, factor: Symbol | Applied) -> str:
        if isinstance(factor, Symbol):
            return f"v[{self.variable(factor)}]"
        left, right = self.spelled(factor.left), self.spelled(factor.right)
        if factor.function == "floordiv" and lower(factor.left) >= 0 < lower(factor.right):
            return f"(({left}) / ({right}))"
        return f"{_MACROS[factor.function]}({left}, {right})"
