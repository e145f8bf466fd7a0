"""Keep users' names and paths plain text wherever they are shown."""

import re
import unicodedata

# The characters that reorder text, and the two that XML forbids.
_UNSAFE = frozenset("\ufffe\uffff\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Spell out the characters that would steer a terminal, or reorder or break a line."""
    return "".join(
        ascii(char)[1:-1]
        if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or char in _UNSAFE
        else char
        for char in text
    )


def label(text: str, limit: int = 28) -> str:
    """A printable name, short enough for a plot."""
    shown = printable(text)
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def file_name(text: str) -> str:
    """A name that is safe as one part of a path, on any system."""
    return re.sub(r"[^\w.-]+", "_", text)[:60].strip(".") or "_"


def points(fraction: float | None) -> str:
    """A fraction as people read AP: 0.333 is 33.3."""
    return "n/a" if fraction is None else f"{fraction * 100:.1f}"


def simulated_mark(simulated: bool) -> str:
    return ", simulated" if simulated else ""


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
