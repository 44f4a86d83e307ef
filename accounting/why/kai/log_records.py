"""A KAI log's records, whether it is text or JSON, and however kubectl has marked its lines."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from accounting.why.kai import messages

Record = tuple[str, str, str, str]  # Its time, session, action and message.

_LEVEL = r"[ \t]++[A-Za-z]{4,6}[ \t]++[^\s:]++:\d++[ \t]++"
_LINE = re.compile(
    rf"^(?: *+(\d{{4}}-\S++){_LEVEL}(?:\[([^\]\s]*+)\][ \t]++)?(?:\[([a-z]++)\][ \t]++)?(.*+)"
    r"|(.++))",
    re.M,
)
# What is left of a line's header in an excerpt, perhaps after grep's line number or a quote mark.
_TRIMMED = re.compile(
    r"[\s>]*+(?:\d++[:-](?=\d{4}-))?(?:(?:\.\.\.|…)\s*+)?(?P<time>\d[-\d:.TZ+]*+\s++)?"
    r"(?:(?:INFO|DEBUG|WARN|ERROR|info)\s++)?(?:[^\s:]++:\d++\s++)?(?:(?:\.\.\.|…)\s*+)?"
    r"(?:\[(?!(?:allocate|consolidation|reclaim|preempt)\])(?P<session>[^\]\s]*+)\]\s++)?"
    r"(?:\[(?P<action>[a-z]++)\]\s++)?(?P<message>.*+)"
)
_POD = re.compile(r"^\[pod/[^\]\n]*+\] ?", re.M)
_STAMP = re.compile(rf"^\d{{4}}-\d\d-\d\dT[\d:.]++(?:Z|[+-]\d\d:\d\d)(?!{_LEVEL})(?: |$)", re.M)
# Other programs' lines, and the marks that people leave where they cut lines out.
_FOREIGN = re.compile(
    r"[IWEF]\d{4} |panic: |fatal error: |goroutine \d|\s*+(?:[\[(]?(?:\.\.\.|…)|--$|```)"
)
_MAY_GO_ON = ("setting message", "Full job fit", "Predicates failed", "pre-predicates", "Job: <")
_MAX_MESSAGE = 100_000
# A last line with no line end may have been cut, unless it ends as a message does, or has
# got as far as the job that it opens or closes an attempt for.
_ENDINGS = (">", ".", ")", "}", "cluster", "quota")
_NAMES_ITS_JOB = re.compile(r"job:? <[^<>]*+>")


class _Json(msgspec.Struct):
    msg: str
    ts: str | float = ""
    sessionID: str = ""
    action: str = ""


class Records:
    """`unknown` counts the lines that belong to no record."""

    def __init__(self, blocks: Iterable[str]) -> None:
        self._blocks = blocks
        self.lines = self.unknown = 0

    def __iter__(self) -> Iterator[list[Record]]:
        """Some at a time. The last is held back, since the next line may continue it."""
        decode, records = msgspec.json.Decoder(_Json).decode, list[Record]()
        may_go_on = False
        for block in self._blocks:
            self.lines += block.count("\n") + (not block.endswith("\n"))
            if _ends_in_a_cut_line(block):
                block, self.unknown = block[: block.rfind("\n") + 1], self.unknown + 1
            if "[pod/" in block:
                block = _POD.sub("", block)
            if _is_stamped(block):
                block = _STAMP.sub("", block)
            for time, session, action, message, other in _LINE.findall(block):
                if time:
                    records.append((time, session, action, message))
                    may_go_on = True
                elif other[0] == "{":
                    try:
                        found = decode(other)
                        records.append((str(found.ts), found.sessionID, found.action, found.msg))
                    except (ValueError, RecursionError):
                        self.unknown += 1
                elif trimmed := _with_a_trimmed_header(other):
                    records.append(trimmed)
                    may_go_on = True
                elif may_go_on and (longer := _continued(records[-1], other)):
                    records[-1] = longer
                else:
                    self.unknown += bool(other.strip())
                    may_go_on = may_go_on and other[0] in "IWEF"  # A client may cut in.
            yield records[:-1]
            records = records[-1:]
        yield records


def _ends_in_a_cut_line(block: str) -> bool:
    if block.rstrip(" ").endswith(("\n", *_ENDINGS)):
        return False
    return not _NAMES_ITS_JOB.search(block, block.rfind("\n") + 1)


def _is_stamped(block: str) -> bool:
    """By kubectl's `--timestamps`. Its own notices, and a line cut at its head, have no stamp."""
    last_line = block.rfind("\n", 0, -1) + 1
    return bool(_STAMP.search(block, 0, 5000) or _STAMP.match(block, last_line))


def _with_a_trimmed_header(line: str) -> Record | None:
    """The record of a line that lacks some or all of its header, if its message is known."""
    found = _TRIMMED.match(line)
    if not (found and messages.is_known(found["message"])):
        return None
    time, session, action, message = found.groups("")
    return time.strip(), session, action, message


def _continued(record: Record, line: str) -> Record | None:
    """The record with this line added to its message, if it can be a part of that."""
    time, session, action, message = record
    if message.startswith(_MAY_GO_ON) and len(message) < _MAX_MESSAGE and not _FOREIGN.match(line):
        return time, session, action, f"{message}\n{line}"
    return None
