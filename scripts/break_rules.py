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

from breaks import Break, counting, formats, loading, model, recording, upgrades

ROOT = Path(__file__).resolve().parent.parent
BREAKS = [
    *model.BREAKS,
    *recording.BREAKS,
    *upgrades.BREAKS,
    *loading.BREAKS,
    *formats.BREAKS,
    *counting.BREAKS,
]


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
