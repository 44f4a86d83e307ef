"""Reports of a large ledger with one huge fan-out, and of RICC."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import browser
from accounting import Ledger
from benchmarks import harness, importing, workload
from benchmarks.harness import Bench, agree, row, shown, timed
from benchmarks.workload import DAYS, Job

_READY = "performance.getEntriesByType('navigation')[0].domContentLoadedEventEnd"
_TOTALS = """[
    ...[data.days, data.months].map(it => it.rows.reduce((sum, row) => sum + row[9], 0)),
    data.tree[0][4][2],
]"""


def run(bench: Bench) -> None:
    def jobs() -> Iterator[Job]:
        yield from (
            it for it in workload.jobs(bench.seed, bench.scaled(2741), range(DAYS)) if it.end
        )
        [parent] = workload.jobs(bench.seed, 1, [200])
        for job in workload.jobs(bench.seed, bench.scaled(200_000), [200]):
            yield parent._replace(
                id=f"shard{job.id}", request=job.request, start=job.start, end=job.end or job.start
            )

    def details(job: Job) -> dict[str, object]:
        fanned = {"name": "shard", "parent_id": "200.0"} if job.id.startswith("shard") else {}
        return {"nodes": [f"node{job.start % 200}"], **fanned}

    for kind in bench.kinds:
        with Ledger(url := bench.database(kind)) as ledger:
            ledger.migrate()
            workload.load(url, jobs(), details)
            _report(
                bench,
                ledger,
                url,
                f"with a fan-out, {kind}",
                "--from=2023-01-01",
                "--to=2023-12-31",
            )
    if importing.RICC.exists() and bench.full:
        with Ledger(url := bench.database(kind := bench.kinds[0])) as ledger:
            ledger.import_file(importing.RICC)
            _report(bench, ledger, url, f"RICC, {kind}")


def _report(bench: Bench, ledger: Ledger, url: str, name: str, *days: str) -> None:
    ledger.aggregate_day(to_day="2023-12-31" if days else "2010-10-01")
    bench.settle(url)
    path, peaks = bench.folder / "report.html", []
    seconds = timed(
        lambda: peaks.append(harness.peak_megabytes("report", *days, "--out", path, "--db", url))
    )
    [(number,)] = bench.sql(url, "SELECT count(*) FROM accounting_records")
    work, size = f"A report of {number:,} allocations, {name}", path.stat().st_size / 2**20
    figures = f"{peaks[0]:.0f} MB of memory, a file of {size:.1f} MiB"
    row(
        work,
        shown(seconds),
        "",
        figures,
        "20 s, 300 MB, 10 MiB",
        seconds < 20 and peaks[0] < 300 and size < 10,
    )
    if browser.find_program():
        _in_a_browser(bench, url, path, name)


def _in_a_browser(bench: Bench, url: str, path: Path, name: str) -> None:
    openings = []
    with browser.launched() as chromium:
        for _ in range(5):
            with browser.opened(chromium, path) as page:
                ready = page.evaluate(_READY) / 1000
                openings.append((ready, timed(partial(page.select_option, "#group", "user"))))
                totals = page.evaluate(_TOTALS)
    usable, regroup = map(median, zip(*openings, strict=True))
    [(stored,)] = bench.sql(url, "SELECT sum(seconds) FROM usage_daily WHERE resource = 'slots'")
    agree("the report", [totals], [[stored] * 3])
    row(
        f"Opening it, to its tables and first chart: {name}",
        shown(usable),
        "",
        f"regroups in {shown(regroup)}",
        "2 s",
        usable < 2,
    )
