"""Markdown tables, printed a row at a time so that a long run shows its progress."""

from typing import NamedTuple


class Reading(NamedTuple):
    what: str
    value: float
    unit: str
    # The most that it should be.
    bar: float | None = None


def begin(title: str, words: list[str], figures: list[str]) -> None:
    print(f"\n## {title}\n")
    row(*words, *figures)
    print("|" + "---|" * len(words) + "--:|" * len(figures), flush=True)


def row(*cells: str | float) -> None:
    print("|", " | ".join(cell if isinstance(cell, str) else figure(cell) for cell in cells), "|", flush=True)


def figure(value: float) -> str:
    """About three significant digits, and all whole ones."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def verdict(bar: str, is_met: bool) -> str:
    return bar if is_met else f"{bar} **missed**"
