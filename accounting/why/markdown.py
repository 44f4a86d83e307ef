"""Markdown that reads well unrendered, and in which outside text stays text."""

import re
from collections.abc import Iterable, Sequence

_ACTIVE = re.compile(r"[\\`*\[\]<>|~&$@#!]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.")
_LONGEST = 600


def text(outside: str) -> str:
    short = outside if len(outside) <= _LONGEST else f"{outside[:_LONGEST]}..."
    spelled = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(short.split()))
    return _ACTIVE.sub(r"\\\g<0>", spelled)


def name(outside: str) -> str:
    fits_code = outside.isprintable() and outside.strip() and not re.search(r"[`|<\\]", outside)
    return f"`{outside}`" if fits_code and len(outside) <= _LONGEST else text(outside)


def names(some: Sequence[str], most: int = 5) -> str:
    more = f" and {len(some) - most:,} more" if len(some) > most else ""
    return ", ".join(map(name, some[:most])) + more if some else "none"


def number(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").rstrip(".") if value >= 0.001 else f"{value:g}"


class Document:
    """What it is given is Markdown already."""

    def __init__(self, title: str) -> None:
        self._blocks = [f"# {title}"]

    def section(self, heading: str) -> None:
        self._blocks.append(f"## {heading}")

    def say(self, *sentences: str) -> None:
        if paragraph := " ".join(filter(None, sentences)):
            self._blocks.append(paragraph)

    def bullets(self, items: Iterable[str]) -> None:
        self.say("\n".join(f"- {it}" for it in items))

    def more(self, left_out: int, option: str = "--format json") -> None:
        if left_out > 0:
            self.say(f"And {left_out:,} more, which `{option}` shows.")

    def table(
        self, head: Sequence[str], rows: Iterable[Sequence[object]], otherwise: str = ""
    ) -> None:
        """A heading that begins with ">" has its column aligned to the right."""
        cells = [
            [
                "" if it is None else number(it) if isinstance(it, int | float) else str(it)
                for it in row
            ]
            for row in rows
        ]
        if not cells:
            return self.say(otherwise)
        cells.insert(0, [it.removeprefix(">") for it in head])
        widths = [min(max(3, *map(len, column)), 60) for column in zip(*cells, strict=True)]
        right = [it.startswith(">") for it in head]
        cells.insert(1, ["-" * (n - 1) + "-:"[own] for n, own in zip(widths, right, strict=True)])
        lines = (
            " | ".join(
                it.rjust(n) if own else it.ljust(n)
                for it, n, own in zip(row, widths, right, strict=True)
            )
            for row in cells
        )
        self.say("\n".join(f"| {line} |" for line in lines))

    def __str__(self) -> str:
        return "\n\n".join(self._blocks) + "\n"
