"""Writing Markdown that reads well unrendered, and in which outside text stays text.

Outside text is whatever came from a log, a file or a user. It enters a document through `text`,
`name` or `names`, so that it cannot become a link, an image, HTML or a command to the terminal.
"""

import re
from collections.abc import Iterable, Sequence

from accounting.fileio import text_table
from accounting.wording import result_field

# The characters that a renderer may act on, and that therefore get a backslash.
_MARKUP = re.compile(
    r"""
      [\\`*\[\]<>|~&$@\#!]
    | (?<![^\W_])_ | _(?![^\W_])  # An underscore, unless it is in the middle of a word.
    | (?<=\w):(?=//)              # The colon of a URL, which would be made a link.
    | (?<=www)\.                  # So would a name that begins with www.
    """,
    re.VERBOSE,
)
_UNSAFE_IN_CODE = re.compile(r"[`|<\\]")  # These could end a code span, or a table's cell.
_MAX_LENGTH = 600


def text(outside: str) -> str:
    """Outside text as one line of Markdown that shows just that text. A long one is cut short."""
    if len(outside) > _MAX_LENGTH:
        outside = f"{outside[:_MAX_LENGTH]}..."
    one_line = " ".join(outside.split())
    visible = "".join(map(_visible, one_line))
    return _MARKUP.sub(r"\\\g<0>", visible)


def name(outside: str) -> str:
    """An outside name as a code span, or as escaped text if a code span cannot hold it."""
    fits_code_span = (
        outside.isprintable()
        and outside.strip() != ""
        and len(outside) <= _MAX_LENGTH
        and not _UNSAFE_IN_CODE.search(outside)
    )
    return f"`{outside}`" if fits_code_span else text(outside)


def names(some: Sequence[str], most: int = 5) -> str:
    """The first `most` of some outside names, and how many more there are."""
    if not some:
        return "none"
    listed = ", ".join(map(name, some[:most]))
    if len(some) > most:
        return f"{listed} and {len(some) - most:,} more"
    return listed


def number(value: float) -> str:
    """A number with up to three decimals. A smaller one keeps its digits, and does not become 0."""
    if value >= 0.001:
        return f"{value:,.3f}".rstrip("0").rstrip(".")
    return f"{value:g}"


class Document:
    """A Markdown document that is built block by block. `str()` gives its text.

    The methods escape nothing: what they are given is Markdown already.
    """

    def __init__(self, title: str) -> None:
        self._blocks = [f"# {title}"]

    def section(self, heading: str) -> None:
        self._blocks.append(f"## {heading}")

    def say(self, *sentences: str) -> None:
        """Add a paragraph of those sentences that are not empty, if there are any."""
        paragraph = " ".join(sentence for sentence in sentences if sentence)
        if paragraph:
            self._blocks.append(paragraph)

    def bullets(self, items: Iterable[str]) -> None:
        self.say("\n".join(f"- {item}" for item in items))

    def more(self, left_out: int, option: str | None = None) -> None:
        """Say how many rows were left out of a table, if any, and what shows them.

        That is `option`, or by default the diagnosis's facts.
        """
        if left_out > 0:
            self.say(f"And {left_out:,} more, which `{option or result_field('facts')}` shows.")

    def table(
        self, head: Sequence[str], rows: Iterable[Sequence[object]], otherwise: str = ""
    ) -> None:
        """Add a table, or if there are no rows, the paragraph `otherwise`.

        A heading that begins with ">" has its column aligned to the right.
        """
        cells = [[_cell(value) for value in row] for row in rows]
        if cells:
            self.say("\n".join(text_table.markdown_lines(head, cells)))
        else:
            self.say(otherwise)

    def __str__(self) -> str:
        return "\n\n".join(self._blocks) + "\n"


def _visible(character: str) -> str:
    """A printable character as it is, and any other as its escape sequence."""
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, int | float):
        return number(value)
    return str(value)
