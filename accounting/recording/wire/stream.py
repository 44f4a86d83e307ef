"""Recording a stream of JSON lines as they come, through a spool or straight to the ledger."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator

from accounting.errors import DatabaseUnavailableError, LedgerError
from accounting.model.times import Clock
from accounting.recording.destinations import Destination, check_usable
from accounting.recording.recorder import Recorder
from accounting.recording.wire.buffer import Buffer, Entry, GaveUpError
from accounting.recording.wire.decoding import decode_event, parse_json
from accounting.recording.wire.lines import Input, Line
from accounting.recording.wire.translating import Translator
from accounting.results import RecordSummary, Rejection
from accounting.wording import option

_SECONDS_AFTER_INTERRUPT = 3.0  # To store what has been read. A command has 5 to clean up.

_log = logging.getLogger("accounting")


def record(
    destination: Destination,
    clock: Clock,
    lines: Iterable[str | bytes],
    spool: str | os.PathLike[str] | None,
    timeout: float,
    on_reject: Callable[[Rejection], object],
) -> RecordSummary:
    """Record the event on each line, and give each bad line to `on_reject`.

    The lines are read, and `on_reject` is called, on the caller's thread.
    """
    given = Input(lines)
    # This recorder makes no call of its own. It lends its checks, its clock and its spool.
    recorder = Recorder(destination, clock, "default", spool, timeout, heartbeat_every=None)
    stream = _Stream(given, Translator(recorder), on_reject)
    try:
        if spool is None:
            check_usable(destination, timeout)  # Before a line is taken.
            _record_directly(stream, Buffer(destination, clock, timeout))
        else:
            _record_through_spool(stream, recorder)
        backlog = recorder.backlog()
        if not backlog.events:
            recorder.close()  # With time to spare, so that the spool is unlocked on return.
    finally:
        recorder.close(timeout=0)
    return RecordSummary(recorded=stream.recorded, rejected=stream.rejected, backlog=backlog)


class _Stream:
    """The good lines of an input, with a count of what became of all."""

    def __init__(
        self, given: Input, translator: Translator, on_reject: Callable[[Rejection], object]
    ) -> None:
        self.input = given
        self._translator = translator
        self._on_reject = on_reject
        self.recorded = 0
        self.rejected = 0
        self._next_line = 1  # Every line before this one has been handed on, or rejected.

    def entries(self) -> Iterator[Entry]:
        """Each good line. It counts as recorded when the next one is asked for."""
        for line in self.input:
            try:
                calls = self._translator.calls_of(decode_event(parse_json(line.text())))
            except (ValueError, TypeError) as error:
                self._reject(line, str(error))
            else:
                yield Entry(line, calls)
                self.recorded += 1
            self._next_line = line.number + 1

    def reject_refused(self, buffer: Buffer) -> None:
        """Report the lines that were good, and that the database has refused since."""
        for refusal in buffer.take_refusals():
            self.recorded -= 1
            self._reject(refusal.item.line, refusal.reason)

    def advice_to_resend(self, first_unstored: Line | None = None) -> str:
        """What to do about a stream that stopped before its end."""
        number = self._next_line
        if first_unstored is not None:
            number = first_unstored.number
        return f"Lines of {self.input.name} from line {number} on may not be recorded. Resend them."

    def _reject(self, line: Line, reason: str) -> None:
        self.rejected += 1
        self._on_reject(
            Rejection(file=self.input.name, line=line.number, reason=reason, text=line.shown())
        )


def _record_directly(stream: _Stream, buffer: Buffer) -> None:
    """Store the stream. If that stops short, say from which line on it must be sent again."""
    # What comes down a pipe exists nowhere else, so it is kept for as long as the pipe is open.
    through_outages = not stream.input.is_saved
    try:
        for entry in stream.entries():
            buffer.add(entry)
            buffer.wait_for_room(through_outages=through_outages)
            stream.reject_refused(buffer)
        buffer.wait_until_empty()
    except GaveUpError as gave_up:
        advice = stream.advice_to_resend(buffer.first_waiting())
        message = f"{gave_up.error} {advice} With {option('spool')}, events outlast an outage."
        if isinstance(gave_up.error, DatabaseUnavailableError):
            raise DatabaseUnavailableError(message) from gave_up.error
        raise LedgerError(message) from gave_up.error
    except BaseException:
        buffer.wait_briefly(_SECONDS_AFTER_INTERRUPT)
        _log.warning("recording stopped early. %s", stream.advice_to_resend(buffer.first_waiting()))
        raise
    finally:
        buffer.stop()
        stream.reject_refused(buffer)


def _record_through_spool(stream: _Stream, recorder: Recorder) -> None:
    """Append the stream to the recorder's spool, and then deliver for as long as that works."""
    try:
        for entry in stream.entries():
            for call in entry.calls:
                recorder._deliver(call)
    except BaseException:
        _log.warning("recording stopped early. %s", stream.advice_to_resend())
        recorder.flush(_SECONDS_AFTER_INTERRUPT)
        raise
    while not recorder.flush() and recorder.backlog().error is None:
        pass  # The spool is large, and the database is taking it.
