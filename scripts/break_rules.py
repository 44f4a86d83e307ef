"""Breaks one rule at a time in a copy of the source, and reports the test that notices.

The property tests get the first chance, so the report shows which rules they guard alone.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
TESTS = ("restart_properties", "model", "import", "recorder", "rollup", "cases", "state_machine")


class Break(NamedTuple):
    rule: str
    file: str
    right: str
    wrong: str


# fmt: off
BREAKS = [
    Break("1: the last event to arrive wins", "model/merge.py",
          "earliest(a.request, b.request)", "b.request or a.request"),
    Break("2: the latest request wins", "model/merge.py",
          "earliest(a.request, b.request)", "latest(a.request, b.request)"),
    Break("2: a repeated grant wins", "model/merge.py",
          "_first(a.grant, b.grant)", "b.grant or a.grant"),
    Break("2: the latest start wins", "model/merge.py",
          "earliest(a.start, b.start)", "latest(a.start, b.start)"),
    Break("2: the latest end wins", "model/merge.py",
          "end = earliest(a.end, b.end)", "end = latest(a.end, b.end)"),
    Break("2: a stale master revives an abandoned wait", "model/merge.py",
          "if not reused and (facts.last_restore or 0) <= end:", "if not reused:"),
    Break("3: the epoch is a real time", "model/times.py",
          "FIRST_REAL <= time < END_OF_TIME", "0 <= time < END_OF_TIME"),
    Break("3: year 1 is a real time", "model/times.py",
          "FIRST_REAL <= time < END_OF_TIME", "not 0 <= time < FIRST_REAL and time < END_OF_TIME"),
    Break("3: the start does not stand in for the grant", "model/events.py",
          "grant = start if at is None else at", "grant = at"),
    Break("3: an unknown end leaves the hold open", "model/events.py",
          "closure=Closure(now, None) if at is None else None", "closure=None"),
    Break("4: a lost hold ends when it is recovered", "model/life.py",
          "seen=seen, closure=Closure(max(rec", "seen=recovery.at, closure=Closure(max(rec"),
    Break("4: a sign of life does not reopen", "model/merge.py",
          "facts.closure is None or (facts.seen or 0) > facts.closure.at", "facts.closure is None"),
    Break("4: a late heartbeat does not move the end", "recording/delivery.py",
          "if recovered is None or (previous or 0) > recovered:", "if True:"),
    Break("4: events that follow recover() escape it", "recording/delivery.py",
          "recorders.recoveries_after(tx, witness)", "[]"),
    Break("5: a backward wait counts", "store/activity.py", "_WAITED >= 0, ", ""),
    Break("5: a backward hold counts", "model/allocation.py",
          "until is not None and until >= self.start", "until is not None"),
    Break("5: a wait of zero is no wait", "store/activity.py", "_WAITED >= 0", "_WAITED > 0"),
    Break("6: a restore beats a request, which beats a grant", "model/merge.py",
          "for claim in reversed(claims)", "for claim in claims"),
    Break("6: the later of two descriptions stands", "model/merge.py",
          "in sorted(claims):", "in sorted(claims, key=lambda c: (*c[:2], -c.at)):"),
    Break("6: ties between descriptions go by arrival", "model/merge.py",
          "in sorted(claims):", "in sorted(claims, key=lambda c: c[:3]):"),
    Break("7: a reused id counts", "model/merge.py",
          "reused = (facts.last_request or 0) > end", "reused = False"),
    Break("8: detail does not matter", "model/restating.py",
          "return part.detail, ended", "return 0, ended"),
    Break("8: a newer statement with no end wins", "model/restating.py",
          "ended, part.as_of", "True, part.as_of"),
    Break("8: the older statement wins", "model/restating.py",
          "part.as_of, further", "-part.as_of, further"),
    Break("9: a time far ahead is accepted", "model/times.py",
          "return time > now + MAX_AHEAD", "return False"),
    Break("9: a negative amount is accepted", "model/amounts.py", "if number < 0:", "if False:"),
    Break("roll-up: forgetting makes no day stale", "store/changes.py",
          "for span in touched(allocation_id, before, after):",
          "for span in touched(allocation_id, before, after) if after else ():"),
    Break("roll-up: changes make no day stale", "rollup/stale.py",
          "spans + pending.spans", "spans"),
    Break("roll-up: heartbeats make no day stale", "rollup/stale.py",
          "if old != new:", "if False:"),
    Break("roll-up: a change in mid-run is forgotten", "rollup/run.py",
          "if days.lock(tx).generation != plan.generation:", "if False:"),
]
# fmt: on


def first_failure(broken: Break | None) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("accounting", "tests", "scripts"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(ROOT / "migrations", copy / "accounting/migrations")
        shutil.copy(ROOT / "pyproject.toml", copy)
        if broken:
            path = copy / "accounting" / broken.file
            source = path.read_text()
            if source.count(broken.right) != 1:
                sys.exit(f"{broken.file} does not hold {broken.right!r} exactly once")
            path.write_text(source.replace(broken.right, broken.wrong))
        command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-k", "not postgresql"]
        command += [f"--basetemp={copy / 'tmp'}", *(f"tests/test_{name}.py" for name in TESTS)]
        done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    failed = re.search(r"^FAILED tests/(\S+?)(\[|\s|$)", done.stdout, re.MULTILINE)
    if done.returncode and not failed:
        sys.exit(done.stdout + done.stderr)
    return failed[1] if failed else None


def main(words: list[str]) -> int:
    chosen = [each for each in BREAKS if all(word in each.rule for word in words)]
    missed = 0
    with ThreadPoolExecutor(2) as pool:
        failures = pool.map(first_failure, [None, *chosen])
        if failure := next(failures):
            sys.exit(f"{failure} fails with nothing broken")
        for broken, failure in zip(chosen, failures, strict=True):
            print(f"{broken.rule}\n    {failure or 'NOT CAUGHT'}", flush=True)
            missed += failure is None
    print(f"{len(chosen) - missed} of {len(chosen)} caught")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
