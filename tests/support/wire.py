"""Events as a master in another language writes them, and `accounting record` as its child."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

PROGRAMS = Path(sys.executable).parent


def on_the_day(time):
    """RFC 3339 for a time such as "10:00" on 1 March 2024."""
    return f"2024-03-01T{time}:00Z"


def event(call, time="10:00", started="09:00", **keys):
    """One event of the source `prod`, as a dictionary."""
    times = {"started": on_the_day(started), "at": on_the_day(time)}
    return {"event": call, "source": "prod", **times, **keys}


def line(call, time="10:00", started="09:00", **keys):
    """One event, as a line of bytes."""
    return json.dumps(event(call, time, started, **keys)).encode() + b"\n"


class RunningCommand:
    """`accounting record` in a process of its own, which reads what the test sends."""

    def __init__(self, process, messages_file):
        self.process = process
        self._messages_file = messages_file

    def send(self, *lines):
        self.process.stdin.write(b"".join(lines))
        self.process.stdin.flush()

    def messages(self):
        """What it has written to standard error so far."""
        return self._messages_file.read_text()

    def finish(self):
        """End its input, and return its exit status."""
        self.process.stdin.close()
        return self.process.wait(120)


@contextmanager
def running_record(folder, *arguments):
    """A `RunningCommand`, which is killed if it outlives the block."""
    messages_file = folder / "messages.txt"
    command = [PROGRAMS / "accounting", "record", *map(str, arguments)]
    with messages_file.open("wb") as messages:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=messages
        )
    try:
        yield RunningCommand(process, messages_file)
    finally:
        process.kill()
        process.wait()
        with suppress(BrokenPipeError):
            process.stdin.close()
