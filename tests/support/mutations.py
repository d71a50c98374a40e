"""Damaging our own files, for the fuzz tests. `FUZZ_ROUNDS` multiplies how many are tried."""

import os
import re

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))

_WORDS = [
    "0",
    "1",
    "2",
    "-1",
    "7",
    "64",
    "4096",
    "9" * 12,
    "9" * 30,
    "1e9",
    "0.5",
    "[]",
    "{}",
    '""',
]
_WORDS += ["true", "false", "null", "none", "nan", "float32", "int4", "string", "bool", "[0]"]


def mutated_text(text, rng):
    """Swap, drop or repeat a few words, so that much of the result still parses."""
    pieces = re.findall(r"\w+|\s+|.", text)
    words = [index for index, piece in enumerate(pieces) if piece[0].isalnum()]
    numbers = [index for index in words if pieces[index].isdigit()]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        roll = rng.random()
        if roll < 0.5:
            index = rng.choice(numbers)
            pieces[index] = rng.choice([*_WORDS[:9], pieces[rng.choice(numbers)]])
        elif roll < 0.85:
            pieces[rng.choice(words)] = rng.choice([rng.choice(_WORDS), pieces[rng.choice(words)]])
        else:
            index = rng.randrange(len(pieces))
            pieces[index] = rng.choice(["", pieces[index] * 2, chr(rng.randrange(1, 0x3000))])
    return "".join(pieces)
