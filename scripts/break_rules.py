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
    tests: tuple[str, ...] = TESTS  # The test modules that should notice, in the order to try.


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
          "if not (reused or revived or granted_too_late):", "if not reused:"),
    Break("3: the epoch is a real time", "model/times.py",
          "FIRST_REAL <= time < END_OF_TIME", "0 <= time < END_OF_TIME"),
    Break("3: year 1 is a real time", "model/times.py",
          "FIRST_REAL <= time < END_OF_TIME", "not 0 <= time < FIRST_REAL and time < END_OF_TIME"),
    Break("3: the start does not stand in for the grant", "model/events.py",
          "grant = start if at is None else at", "grant = at"),
    Break("3: an unknown end leaves the hold open", "model/events.py",
          "declared_over=DeclaredOver(now, None) if at is None else None", "declared_over=None"),
    Break("4: a lost hold ends when it is recovered", "model/life.py",
          "seen=seen, declared_over=DeclaredOver(max(rec",
          "seen=recovery.at, declared_over=DeclaredOver(max(rec"),
    Break("4: a sign of life does not reopen", "model/merge.py",
          "facts.declared_over is None or (facts.seen or 0) > facts.declared_over.at",
          "facts.declared_over is None"),
    Break("4: a late heartbeat does not move the end", "recording/delivery.py",
          "if recovered is None or (previous or 0) > recovered:", "if True:"),
    Break("4: events that follow recover() escape it", "recording/delivery.py",
          "recorders.recoveries_after(tx, witness)", "[]"),
    Break("5: a backward wait counts", "store/intervals.py", "_WAITED >= 0, ", ""),
    Break("5: a backward hold counts", "model/allocation.py",
          "until is not None and until >= self.start", "until is not None"),
    Break("5: a wait of zero is no wait", "store/intervals.py", "_WAITED >= 0", "_WAITED > 0"),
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
    Break("roll-up: forgetting makes no day stale", "store/records/changes.py",
          "for span in touched(allocation_id, before, after):",
          "for span in touched(allocation_id, before, after) if after else ():"),
    Break("roll-up: changes make no day stale", "rollup/stale.py",
          "spans + pending.spans", "spans"),
    Break("roll-up: heartbeats make no day stale", "rollup/stale.py",
          "if old != new:", "if False:"),
    Break("roll-up: a change in mid-run is forgotten", "rollup/run.py",
          "if days.lock(tx).generation != plan.generation:", "if False:"),
    Break("2: a grant after a cancellation counts", "model/merge.py",
          "reused or revived or granted_too_late", "reused or revived", tests=("recorder",)),
    Break("8: a snapshot that lost the hold erases it", "model/restated_times.py",
          "if holder is not None and not _is_summary(holder, beside=best):", "if holder is best:",
          tests=("poorer_snapshots",)),
    Break("8: a later start shortens a hold", "model/restated_times.py",
          "grant=wait.grant, start=start)", "grant=wait.grant)", tests=("restating",)),
    Break("8: an untimed end forgets the last sighting", "model/restated_times.py",
          "_held_at(sighting) if sighting else None", "None", tests=("restating",)),
    Break("8: an end that knows of no hold shortens it", "model/restated_times.py",
          "and end >= (seen or 0)", "and True", tests=("restating",)),
    Break("8: a row with only an end corrects nothing", "model/restated_times.py",
          "return end >= (hold.start or 0)", "return False", tests=("restating",)),
    Break("8: an omitted field erases", "model/restated_description.py",
          "field) != omitted", "field) is not None", tests=("restating",)),
    Break("8: default slots beat stated ones", "model/statements.py",
          "is not None and not self.more.slots_assumed", "is not None", tests=("restating",)),
    Break("import: lowered usage is not told", "importers/losses.py",
          "if lost := old.usage() - new.usage() - passed_on:", "if lost := Counter():",
          tests=("import_losses",)),
    Break("import: a new payer is not told", "importers/losses.py",
          "if old.payer != new.payer and", "if False and", tests=("import_losses",)),
    Break("import: files that disagree on the payer are not told", "model/restating.py",
          "return any(len(names) > 1 for names in named)", "return False",
          tests=("import_losses",)),
    Break("clock: a call takes nothing back", "recording/delivery.py",
          "if clocks.take_back_false_times(tx, step[0], now):", "if False:",
          tests=("state_machine",)),
    Break("clock: a roll-up believes a false heartbeat", "rollup/stale.py",
          "in clocks.take_back_false_heartbeats(tx, now):", "in ():", tests=("clocks",)),
    Break("clock: a false recovery stays a successor", "model/clocks.py",
          "if leap.is_false(times.made):", "if False:", tests=("clocks",)),
    Break("clock: a false restore stays a sign of life", "model/clocks.py",
          "if leap.is_false(facts.seen):", "if False:", tests=("clocks",)),
    Break("clock: a recorder does not tell of its step back", "recording/stamping.py",
          "if now < self._last_reading - CLOCK_SKEW:", "if False:", tests=("clocks",)),
    Break("clock: one that is behind voids true heartbeats", "store/records/clocks.py",
          "None if worked_meanwhile or worked_long_after else leap", "leap", tests=("clocks",)),
    Break("clock: days that are not over stay finished", "rollup/stale.py",
          "days.mark_provisional(tx,", "(tx,", tests=("clocks",)),
    Break("clock: a future heartbeat is a sign of life", "model/silence.py",
          "if beat and not too_far_ahead(beat, now)", "if beat", tests=("silence",)),
    Break("restarts: a record keeps every watcher", "model/life.py",
          "gone = latest_first[MAX_WATCHERS - 1 :]", "gone = []", tests=("many_restarts",)),
    Break("restarts: the liveliest watchers go", "model/life.py",
          "id), reverse=True)", "id))", tests=("many_restarts",)),
    Break("sacct: a final state with no end holds nothing", "importers/formats/sacct/jobs.py",
          "sign if lacks_end or not ended else None", "sign if not ended else None",
          tests=("slurm_forms",)),
    Break("sacct: a revoked sibling waits", "importers/formats/sacct/jobs.py",
          'if state == "revoked":', 'if state == "never":', tests=("slurm_forms",)),
    Break("sacct: NCPUS hides the GPUs of ReqTRES", "importers/formats/sacct/tres.py",
          "amounts |= _counts(", "amounts = _counts(", tests=("slurm_forms",)),
    Break("sacct: the flag bit is memory", "importers/formats/sacct/tres.py",
          "per_cpu = memory - flag", "per_cpu = memory", tests=("slurm_forms",)),
    Break("sacct: a bar in a name moves the user", "importers/formats/sacct/columns.py",
          "(_USUAL_SHAPES, _SHAPES) if has_choice", "(_SHAPES,) if has_choice",
          tests=("slurm_forms",)),
    Break("Kubernetes: a share of several cards counts one",
          "importers/pod_resources/gpu_shares.py",
          "Share({GPU: cards * part})", "Share({GPU: part})", tests=("kubernetes",)),
    Break("Kubernetes: HAMi's share is a whole card", "importers/pod_resources/gpu_shares.py",
          "cards * min(percent / 100, _WHOLE)", "cards", tests=("kubernetes",)),
    Break("Kubernetes: KAI's reservation pod is billed", "importers/formats/kubernetes/pods.py",
          "if pod.is_reservation:", "if False:", tests=("kubernetes",)),
    Break("Kubernetes: a static pod queues", "importers/formats/kubernetes/pods.py",
          "if bound and _is_static(metadata):", "if False:", tests=("kubernetes",)),
    Break("Kubernetes: a wiped pod's end is reported", "importers/formats/kubernetes/pods.py",
          "some_are_missing or None in finishes", "None in finishes", tests=("kubernetes",)),
    Break("Kubernetes: Kueue's counter may end a hold before it was seen",
          "importers/formats/kubernetes/history.py",
          "counted is not None and counted >= sighting", "counted is not None", tests=("kueue",)),
    Break("Kubernetes: a cleared counter is believed", "importers/formats/kubernetes/history.py",
          "following.past > hold.past and not following.cleared", "following.past > hold.past",
          tests=("kueue",)),
    Break("Kubernetes: Kueue's quota replaces the request",
          "importers/formats/kubernetes/workloads.py",
          "Fraction(1, pods or 1)) | demand.amounts", "Fraction(1, pods or 1)) or demand.amounts",
          tests=("kueue",)),
    Break("Kubernetes: every finished pod is a reclaimed one",
          "importers/formats/kubernetes/reclaimed.py",
          "reversed(lives[-shares.pods :])", "reversed(lives)", tests=("kueue",)),
    Break("Ray: a Ray task outlives its node", "importers/formats/ray_lives.py",
          "end = max(died, task.start)", "end = task.seen", tests=("ray_and_flyte",)),
    Break("Flyte: a clustered task has one replica", "importers/formats/flyte.py",
          'template["custom"]["replicas"].whole() or 1', "1", tests=("ray_and_flyte",)),
    Break("answers: the default range ends early", "store/intervals.py",
          "func.max(_c.held_until_us)).where(_c.hold_class == fixed(LIVE))",
          "func.min(_c.held_until_us)).where(_c.hold_class == fixed(LIVE))",
          tests=("usage_and_waits",)),
    Break("answers: two currencies are added up", "billing/rates.py",
          "if not meanings & other_meanings:", "if False:", tests=("usage_and_waits",)),
    Break("answers: revisions name no owner", "rollup/revisions.py",
          "if owner is not None:", "if False:", tests=("corrections",)),
    Break("answers: a filtered report has others' findings", "queries/overview/__init__.py",
          "findings, chosen.filters)", "findings)", tests=("filtered_pages",)),
    Break("forget: a rerun finds a looser match", "model/naming.py",
          "if text in self._earlier and meaning_of", "if False and meaning_of", tests=("forget",)),
    Break("host: a newer format goes unnoticed", "store/engine/database.py",
          "versions.require_current(seen.revision, self.name)", "pass", tests=("upgrading",)),
    Break("8: the time of a refusal ends the hold", "model/restated_times.py",
          "if part.is_refused_pod:", "if False:", tests=("restating",)),
    Break("import: usage that only moved is told as lost", "importers/losses.py",
          "new.usage() - passed_on", "new.usage()", tests=("kueue",)),
    Break("clock: one that is behind after an outage voids true times", "model/clocks.py",
          "if after - now < min(LEAP, length // 3):", "if False:", tests=("clocks",)),
    Break("clock: days of steady heartbeats are voided", "model/clocks.py",
          "if leap.is_false(began) or leap.is_doubtful:", "if leap.is_false(began):",
          tests=("clocks",)),
    Break("clock: an upgrade takes every long life for a leap", "store/migrate.py",
          'if found == "0001":', "if False:", tests=("upgrading",)),
]
# fmt: on


def module_named(name: str) -> str:
    """The path of the one test module that is called `test_NAME.py`."""
    [path] = (ROOT / "tests").rglob(f"test_{name}.py")
    return str(path.relative_to(ROOT))


def first_failure(broken: Break | None, tests: tuple[str, ...]) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in ("accounting", "docs", "tests", "scripts"):
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copytree(ROOT / "migrations", copy / "accounting/migrations")
        shutil.copy(ROOT / "pyproject.toml", copy)
        if broken:
            path = copy / "accounting" / broken.file
            path.write_text(path.read_text().replace(broken.right, broken.wrong))
        command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-k", "not postgresql"]
        command += [f"--basetemp={copy / 'tmp'}", *map(module_named, tests)]
        done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    failed = re.search(r"^FAILED tests/(\S+?)(\[|\s|$)", done.stdout, re.MULTILINE)
    if done.returncode and not failed:
        sys.exit(done.stdout + done.stderr)
    return failed[1] if failed else None


def main(words: list[str]) -> int:
    chosen = [each for each in BREAKS if all(word in each.rule for word in words)]
    for broken in chosen:
        if (ROOT / "accounting" / broken.file).read_text().count(broken.right) != 1:
            sys.exit(f"{broken.file} does not hold {broken.right!r} exactly once")
    all_tests = tuple(dict.fromkeys(name for broken in chosen for name in broken.tests))
    missed = 0
    with ThreadPoolExecutor(2) as pool:
        unbroken = pool.submit(first_failure, None, all_tests)
        failures = pool.map(lambda broken: first_failure(broken, broken.tests), chosen)
        if failure := unbroken.result():
            pool.shutdown(cancel_futures=True)
            sys.exit(f"{failure} fails with nothing broken")
        for broken, failure in zip(chosen, failures, strict=True):
            print(f"{broken.rule}\n    {failure or 'NOT CAUGHT'}", flush=True)
            missed += failure is None
    print(f"{len(chosen) - missed} of {len(chosen)} caught")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
