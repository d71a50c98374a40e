"""Limits on what is read, set well above real use, so that absurd input is refused quickly."""

from ir.errors import LimitError

MAX_RANK = 32
MAX_NODES = 2_000_000
MAX_NESTING = 32
MAX_TENSOR_BYTES = 1 << 48
MAX_FILE_BYTES = 1 << 40
MAX_TEXT_BYTES = 1 << 30
MAX_FOLDED_BYTES = 1 << 30
MAX_FOLDED_GROWTH = 1 << 18
"""How many more elements a folded result may have than its operands store."""
MAX_FOLDED_PRODUCTS = 1 << 28
MAX_EXPRESSION_TERMS = 256
MAX_LOOP_EDGE_TRIPS = 1 << 24
MAX_SEQUENCE_LENGTH = 1 << 16


def check_limit(what: str, value: int, limit: int) -> None:
    if value > limit:
        raise LimitError(
            f"{what} is {value:,}, past the limit of {limit:,}. "
            "Check that the input is not corrupt, or split the model."
        )
