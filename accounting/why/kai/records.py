"""A KAI log's records, whether it is text or JSON, and however kubectl has marked its lines."""

import re
from collections.abc import Iterable, Iterator

import msgspec

Record = tuple[str, str, str]  # Its time, session and message.

_LEVEL = r"[ \t]++[A-Za-z]{4,6}[ \t]++[^\s:]++:\d++[ \t]++"
_LINE = re.compile(
    rf"^(?: *+(\d{{4}}-\S++){_LEVEL}(?:\[([^\]\s]*+)\][ \t]++)?(?:\[[a-z]++\][ \t]++)?(.*+)|(.++))",
    re.M,
)
_POD = re.compile(r"^\[pod/[^\]\n]*+\] ?", re.M)
_STAMP = re.compile(rf"^\d{{4}}-\d\d-\d\dT[\d:.]++(?:Z|[+-]\d\d:\d\d)(?!{_LEVEL})(?: |$)", re.M)
_FOREIGN = re.compile(r"[IWEF]\d{4} |panic: |fatal error: |goroutine \d")
_MAY_GO_ON = ("setting message", "Full job fit", "Predicates failed", "pre-predicates", "Job: <")
_MAX_MESSAGE = 100_000
# A last line with no line end may have been cut, unless it ends as a message does.
_ENDINGS = (">", ".", ")", "}", "cluster", "quota")


class _Json(msgspec.Struct):
    msg: str
    ts: str | float = ""
    sessionID: str = ""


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
            if not block.rstrip(" ").endswith(("\n", *_ENDINGS)):
                block, self.unknown = block[: block.rfind("\n") + 1], self.unknown + 1
            if "[pod/" in block:
                block = _POD.sub("", block)
            if _is_stamped(block):
                block = _STAMP.sub("", block)
            for time, session, message, other in _LINE.findall(block):
                if time:
                    records.append((time, session, message))
                    may_go_on = True
                elif other[0] == "{":
                    try:
                        found = decode(other)
                        records.append((str(found.ts), found.sessionID, found.msg))
                    except (ValueError, RecursionError):
                        self.unknown += 1
                elif may_go_on and _goes_on(records[-1][2], other):
                    records[-1] = (*records[-1][:2], f"{records[-1][2]}\n{other}")
                else:
                    self.unknown += bool(other.strip())
                    may_go_on = may_go_on and other[0] in "IWEF"  # A client may cut in.
            yield records[:-1]
            records = records[-1:]
        yield records


def _is_stamped(block: str) -> bool:
    """By kubectl's `--timestamps`. Its own notices, and a line cut at its head, have no stamp."""
    last_line = block.rfind("\n", 0, -1) + 1
    return bool(_STAMP.search(block, 0, 5000) or _STAMP.match(block, last_line))


def _goes_on(message: str, line: str) -> bool:
    return (
        message.startswith(_MAY_GO_ON) and len(message) < _MAX_MESSAGE and not _FOREIGN.match(line)
    )
