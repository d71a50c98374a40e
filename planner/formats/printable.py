"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """Control characters spelled out, so that a name in a model can't drive the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c == "\n" or c.isprintable() else ascii(c)[1:-1] for c in text)


def one_line(name: str) -> str:
    """Printable, and with line breaks spelled out too, for a cell or a label."""
    return printable(name).replace("\n", "\\n")


def shorten(name: str, width: int) -> str:
    """One line of at most `width` characters. More of the end stays, where names differ."""
    name = one_line(name)
    if len(name) <= width:
        return name
    head = (width - 3) // 3
    return f"{name[:head]}...{name[head + 3 - width :]}"
