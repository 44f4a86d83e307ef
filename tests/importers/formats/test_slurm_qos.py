"""A job's QOS becomes its label `qos`."""

import csv
import json
from collections import Counter

import pytest

from support.books import at, shared

TEN = int(at("10:00:01").timestamp())
HEADER = ["JobID", "User", "Submit", "Start", "End", "AllocTRES", "QOS"]


def cells(id, qos):
    return [str(id), "ada", str(TEN), str(TEN), str(TEN + 3600), "cpu=2", qos]


def parsable(rows):
    return "".join("|".join(row) + "\n" for row in [HEADER, *rows])


def fixed_width(rows):
    lines = [HEADER, ["-" * 10] * len(HEADER), *rows]
    return "".join(" ".join(cell.rjust(10) for cell in line) + " \n" for line in lines)


def reply(rows):
    times = {"submission": TEN, "start": TEN, "end": TEN + 3600}
    tres = {"allocated": [{"type": "cpu", "count": 2}]}
    jobs = [{"job_id": int(id), "qos": qos, "time": times, "tres": tres} for id, *_, qos in rows]
    return json.dumps({"jobs": jobs})


def hours_by_qos(books):
    return {row.label: row.hours for row in books.ledger.usage(by="label:qos")}


@pytest.mark.parametrize("printed", [parsable, fixed_width, reply])
def test_every_way_of_printing_gives_the_label(books, bring, printed):
    bring(printed([cells(id, qos) for id, qos in enumerate(["high", "high", "", "Unknown"], 1)]))
    assert hours_by_qos(books) == {"qos=high": 4, None: 4}


def test_a_qos_that_was_cut_short_gives_no_label_and_the_job_still_counts(books, bring):
    done = bring(fixed_width([cells(1, "interacti+"), cells(2, "low")]))
    assert done.warnings == (
        "Jobs whose QOS sacct cut short, and that get no label qos: 1. Export with -P.",
    )
    assert hours_by_qos(books) == {"qos=low": 2, None: 2}


def test_a_qos_that_can_be_read_in_two_ways_gives_no_label(books, bring):
    header = "|".join([*HEADER[:-1], "JobName", "QOS", "Comment"])
    done = bring(f"{header}\n{'|'.join(cells(1, 'a|b|high|c'))}\n")
    assert any("their QOS cannot be told" in warning for warning in done.warnings)
    assert books.one("SELECT slots, labels FROM allocations") == (2, None)


@pytest.mark.parametrize("name", ["sacct-X.txt", "sacct-P.txt", "sacct-ALL.txt", "sacct.json"])
def test_a_real_export_labels_jobs_that_were_stored_without_and_changes_no_total(
    books, bring, name
):
    export = shared("slurm/sacct-X.txt").read_text()
    bring(export.replace("|QOS|", "|Unread|", 1))
    totals = books.used("2026-03-10", "2026-03-11", "date, username, project, resource")
    bring(shared(f"slurm/{name}"))
    assert books.used("2026-03-10", "2026-03-11", "date, username, project, resource") == totals

    stated = {
        row["JobID"]: row["QOS"] for row in csv.DictReader(export.splitlines(), delimiter="|")
    }
    ran = books.sql("SELECT task_id, labels FROM allocations WHERE start_time IS NOT NULL")
    assert Counter(stated[job.task_id] for job in ran).keys() == {"normal", "high"}
    for job in ran:
        labels = json.loads(job.labels) if books.is_sqlite else job.labels
        assert labels == {"qos": stated[job.task_id]}
