"""The diagnosis of a wait, as the view Tasks shows it.

Its Markdown is parsed here, and the page gets a tree of elements and texts. So the page parses no
HTML, and no name in the diagnosis can become markup.
"""

from dataclasses import dataclass
from datetime import datetime

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from accounting.results import Diagnosis
from accounting.server.spelling import QuerySpelling

# All that a diagnosis uses. Raw HTML, links and images are not among it.
_MARKDOWN = MarkdownIt("zero").enable(
    ["backticks", "emphasis", "escape", "heading", "list", "table"]
)


class PageSpelling(QuerySpelling):
    """Sends the reader to the page's link for the rows that a table leaves out."""

    def result_field(self, name: str) -> str:
        return "All facts as JSON"


@dataclass(frozen=True)
class Element:
    """An HTML element, with the texts and elements in it."""

    tag: str
    children: list["Element | str"]
    is_number: bool = False  # Whether it is a cell in a column of numbers.


@dataclass(frozen=True)
class Section:
    """A heading, and the blocks under it."""

    heading: list[Element | str]
    blocks: list[Element | str]


@dataclass(frozen=True)
class PageDiagnosis:
    """A verdict, the words that explain it, and the evidence."""

    verdict: str | None
    at: datetime | None  # The moment for which the verdict is given.
    resource: str | None  # The scarcest, if there is evidence.
    explanation: list[Element | str]
    evidence: list[Section]


def page_diagnosis(diagnosis: Diagnosis) -> PageDiagnosis:
    """Take a diagnosis apart for the page."""
    verdict_section, *evidence = _sections(diagnosis.markdown)
    return PageDiagnosis(
        verdict=diagnosis.verdict,
        at=diagnosis.facts["at"],
        resource=diagnosis.facts.get("resource"),
        explanation=verdict_section.blocks,
        evidence=evidence,
    )


def _sections(markdown: str) -> list[Section]:
    """The sections of a document, without its title."""
    _title, *blocks = SyntaxTreeNode(_MARKDOWN.parse(markdown)).children
    sections: list[Section] = []
    for block in blocks:
        if block.type == "heading":
            sections.append(Section(heading=_content(block), blocks=[]))
        else:
            sections[-1].blocks.append(_element(block))
    return sections


def _element(node: SyntaxTreeNode) -> Element:
    if node.type == "code_inline":
        return Element("code", [node.content])
    is_number = node.attrs.get("style") == "text-align:right"
    return Element(node.tag, _content(node), is_number)


def _content(parent: SyntaxTreeNode) -> list[Element | str]:
    content: list[Element | str] = []
    for node in parent.children:
        if node.type == "text":
            content.append(node.content)
        elif node.type == "inline" or node.hidden:  # A tight list hides its items' paragraphs.
            content += _content(node)
        else:
            content.append(_element(node))
    return content
