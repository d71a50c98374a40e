"""Each operator's contract and calls. A new module in this package needs no registration."""
