"""Finding the ClassAds in a file, which has them as lines of `Name = value`, or as JSON."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from accounting.fileio.json_node import Node, each_object
from accounting.fileio.jsonstream import MAX_OBJECT, is_json, too_long
from accounting.importers.formats.htcondor.classad import ClassAd, quoted
from accounting.importers.items import Rejected

_BANNER = "***"  # The line that a history file has after each ad.
_REMARKS = ("#", "--", "```")  # The tools head their output with `-- Schedd: ...`.
_EPOCH_BANNER = re.compile(
    r"\*\*\* (?:(?P<type>\w{1,40}) )?ClusterId=\d{1,20} ProcId=\d{1,20} RunInstanceId="
)
_TIME_IN_BANNER = re.compile(r" CurrentTime=(\d{1,20})")
_EXPRESSION_IN_JSON = re.compile(r"/Expr\((.*)\)/", re.DOTALL)


def in_file(lines: Iterable[str]) -> Iterator[ClassAd | Rejected]:
    """The file's ads, in its order."""
    return each_object(lines, _from_json) if is_json(lines) else _from_text(lines)


def _from_text(lines: Iterable[str]) -> Iterator[ClassAd | Rejected]:
    """The ads, each of which ends at a banner, an empty line or the end of the file."""
    values: dict[str, str] = {}
    first_line = size = 0
    fault: str | None = None
    follows_banner = False
    for number, line in enumerate(lines, 1):
        name, has_value, value = line.partition("=")
        name = name.strip().lower()
        if has_value and name.isidentifier():
            value = value.strip()
            if not values:
                first_line, size, fault = number, 0, None
            size += len(line)
            if size > MAX_OBJECT:
                raise too_long(first_line)
            if name == "globaljobid" and values.get(name, value) != value:
                fault = "several ads run together here. Put an empty line between each two"
            values[name] = value  # Old releases repeat an attribute, and the last one stands.
        elif not line.strip() or name.startswith(_BANNER):
            if values:
                follows_banner = bool(name)
                yield _checked(ClassAd(first_line, _of_epoch_banner(line) | values), fault)
                values = {}
        elif name.startswith(_REMARKS):
            continue
        elif values:
            fault = fault or f"line {number:,} of its ad is no attribute: {line.strip()[:40]!r}"
        else:
            yield Rejected(number, "it is no attribute of an ad, such as `ProcId = 0`", line)
    if values:
        if follows_banner:
            fault = f"its ad lacks the {_BANNER} line that ends the others, so it is cut short"
        yield _checked(ClassAd(first_line, values), fault)


def _checked(ad: ClassAd, fault: str | None) -> ClassAd | Rejected:
    return ad if fault is None else Rejected(ad.line, fault, ad.as_text())


def _of_epoch_banner(line: str) -> dict[str, str]:
    """What a banner of the epoch history says, as the attributes that only newer releases write."""
    banner = _EPOCH_BANNER.match(line.lstrip())
    if banner is None:
        return {}
    values = {"epochadtype": quoted(banner["type"] or "EPOCH")}
    if written := _TIME_IN_BANNER.search(line):
        values["epochwritedate"] = written.group(1)
    return values


def _from_json(line: int, members: Node) -> list[ClassAd]:
    """An object as the ad that `-long` would print, without its lists and nested ads."""
    if not isinstance(members.value, dict):
        raise ValueError("it should be an object")
    values = {}
    for name, value in members.value.items():
        if isinstance(value, str):
            expression = _EXPRESSION_IN_JSON.fullmatch(value)
            values[name.lower()] = expression.group(1) if expression else quoted(value)
        elif isinstance(value, int | Decimal):
            values[name.lower()] = str(value)
    return [ClassAd(line, values)]
