"""Splitting a KAI log into records, whether it is text or JSON, marked by kubectl, or trimmed.

A record is one message with its header. It is one line, unless the message has line breaks.
"""

import re
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from accounting.why.kai import messages

# The level and the caller, which follow the time in a header: `INFO  allocate/allocate.go:52`.
_LEVEL_AND_CALLER = r"[ \t]++[A-Za-z]{4,6}[ \t]++[^\s:]++:\d++[ \t]++"
# A line with a whole header gives its time, session, action and message. Any other line is all in
# the fifth group. One search over a block of lines is much quicker than one for each line.
_LINE = re.compile(
    rf"^(?: *+(\d{{4}}-\S++){_LEVEL_AND_CALLER}"
    r"(?:\[([^\]\s]*+)\][ \t]++)?(?:\[([a-z]++)\][ \t]++)?(.*+)"
    r"|(.++))",
    re.M,
)
# What is left of a line's header in an excerpt, perhaps after grep's line number or a quote mark.
_TRIMMED_LINE = re.compile(
    r"[\s>]*+(?:\d++[:-](?=\d{4}-))?(?:(?:\.\.\.|…)\s*+)?(?P<time>\d[-\d:.TZ+]*+\s++)?"
    r"(?:(?:INFO|DEBUG|WARN|ERROR|info)\s++)?(?:[^\s:]++:\d++\s++)?(?:(?:\.\.\.|…)\s*+)?"
    r"(?:\[(?!(?:allocate|consolidation|reclaim|preempt)\])(?P<session>[^\]\s]*+)\]\s++)?"
    r"(?:\[(?P<action>[a-z]++)\]\s++)?(?P<message>.*+)"
)
# What kubectl puts before each line with its options `prefix` and `timestamps`.
_KUBECTL_PREFIX = re.compile(r"^\[pod/[^\]\n]*+\] ?", re.M)
_KUBECTL_TIMESTAMP = re.compile(
    rf"^\d{{4}}-\d\d-\d\dT[\d:.]++(?:Z|[+-]\d\d:\d\d)(?!{_LEVEL_AND_CALLER})(?: |$)", re.M
)
# Other programs' lines, and the marks that people leave where they cut lines out.
_FOREIGN_LINE = re.compile(
    r"[IWEF]\d{4} |panic: |fatal error: |goroutine \d|\s*+(?:[\[(]?(?:\.\.\.|…)|--$|```)"
)
# The Kubernetes client logs to the same stream, and begins each line with its level's initial.
_CLIENT_LEVELS = ("I", "W", "E", "F")
# The beginnings of the messages that may have line breaks.
_MULTILINE_MESSAGES = (
    "setting message",
    "Full job fit",
    "Predicates failed",
    "pre-predicates",
    "Job: <",
)
_MAX_MESSAGE = 100_000
_MESSAGE_ENDINGS = (">", ".", ")", "}", "cluster", "quota")
_JOB_NAME = re.compile(r"job:? <[^<>]*+>")


class LogRecord(Struct, gc=False):
    """One message of the scheduler. A part of its header that the log lacks is empty."""

    time: str
    session: str  # KAI's id of the cycle.
    action: str
    message: str


class _JsonLine(Struct):
    """A line of a log in the JSON format, under KAI's names."""

    msg: str
    ts: str | float = ""
    sessionID: str = ""
    action: str = ""


_decode_json_line = msgspec.json.Decoder(_JsonLine).decode


class LogRecords:
    """A log's records, read from blocks of whole lines. Iterating gives a list for each block."""

    def __init__(self, blocks: Iterable[str]) -> None:
        self._blocks = blocks
        self.lines = 0
        self.unknown_lines = 0  # Those that belong to no record.
        self._records: list[LogRecord] = []
        self._may_continue = False  # Whether the next line could be a part of the last record.

    def __iter__(self) -> Iterator[list[LogRecord]]:
        for block in self._blocks:
            self._read_block(block)
            # The last record is held back, since the next block's first line may continue it.
            yield self._records[:-1]
            del self._records[:-1]
        yield self._records

    def _read_block(self, block: str) -> None:
        self.lines += block.count("\n")
        if not block.endswith("\n"):
            self.lines += 1
        if _ends_in_a_cut_line(block):
            block = block[: block.rfind("\n") + 1]
            self.unknown_lines += 1
        for time, session, action, message, other in _LINE.findall(_without_kubectl_marks(block)):
            if time:
                self._records.append(LogRecord(time, session, action, message))
                self._may_continue = True
            elif other.startswith("{"):
                self._read_json_line(other)
            else:
                self._read_headless_line(other)

    def _read_json_line(self, text: str) -> None:
        try:
            line = _decode_json_line(text)
        except (ValueError, RecursionError):
            self.unknown_lines += 1
        else:
            self._records.append(LogRecord(str(line.ts), line.sessionID, line.action, line.msg))

    def _read_headless_line(self, line: str) -> None:
        """Read a line with no whole header: a trimmed record, more of the last one, or neither."""
        if trimmed := _trimmed_record(line):
            self._records.append(trimmed)
            self._may_continue = True
        elif self._may_continue and _continues(self._records[-1], line):
            self._records[-1].message += f"\n{line}"
        else:
            if line.strip():
                self.unknown_lines += 1
            # The client's line may land in the middle of a message, which then goes on.
            if not line.startswith(_CLIENT_LEVELS):
                self._may_continue = False


def _ends_in_a_cut_line(block: str) -> bool:
    """Whether the last line may have been cut off, and must not be believed.

    One with no line end is still believed if it ends as messages do, or if it has got as far as
    the job that it opens or closes an attempt for.
    """
    if block.rstrip(" ").endswith(("\n", *_MESSAGE_ENDINGS)):
        return False
    return not _JOB_NAME.search(block, block.rfind("\n") + 1)


def _without_kubectl_marks(block: str) -> str:
    if "[pod/" in block:
        block = _KUBECTL_PREFIX.sub("", block)
    # Look at more than the first line: kubectl's own notices, and a line that was cut at its head,
    # have no timestamp.
    last_line = block.rfind("\n", 0, -1) + 1
    if _KUBECTL_TIMESTAMP.search(block, 0, 5000) or _KUBECTL_TIMESTAMP.match(block, last_line):
        block = _KUBECTL_TIMESTAMP.sub("", block)
    return block


def _trimmed_record(line: str) -> LogRecord | None:
    """The record of a line that lacks some or all of its header, if its message is known."""
    match = _TRIMMED_LINE.match(line)
    if match is None or not messages.is_known(match["message"]):
        return None
    return LogRecord(
        time=(match["time"] or "").strip(),
        session=match["session"] or "",
        action=match["action"] or "",
        message=match["message"],
    )


def _continues(record: LogRecord, line: str) -> bool:
    """Whether a line can be a further line of this record's message."""
    return (
        record.message.startswith(_MULTILINE_MESSAGES)
        and len(record.message) < _MAX_MESSAGE
        and not _FOREIGN_LINE.match(line)
    )
