"""`forget`, `import --replace`, and the record of days that were revised."""

import io
import json

import pytest

from accounting.audit import forget
from accounting.importers import loader
from support.books import at, ids

REVISIONS = (
    "SELECT aggregation_type, aggregation_key, old_seconds, new_seconds FROM aggregate_revisions"
)


@pytest.fixture
def books(books, monkeypatch):
    """Two sources, each with an hour on each of three days."""
    monkeypatch.setattr(forget, "_BATCH", 2)
    for source in ("prod", "test"):
        rec = books.start("2024-03-04 01:00", source)
        rec.capacity("gpu", slots=4)
        for day in "123":
            id, start = f"{source}{day}", at(f"2024-03-0{day} 10:00")
            rec.allocated(id, at=start, username=source, resources={"gpu": 1})
            rec.phase(id, "PULL", start_time=start, end_time=start)
            rec.released(id, at=at(f"2024-03-0{day} 11:00"))
    books.ledger.aggregate_day()
    return books


@pytest.mark.parametrize(
    ("choice", "gone"),
    [
        ({"source": "test"}, "test1 test2 test3"),
        ({"ids": ["prod2", "test2", "nothing"]}, "prod2 test2"),
        ({"ids": ["prod2", "test2"], "source": "prod"}, "prod2"),
        ({"from_day": "2024-03-02"}, "prod2 prod3 test2 test3"),
        ({"from_day": "2024-03-02", "to_day": "2024-03-02", "source": "test"}, "test2"),
        ({"ids": []}, ""),
    ],
)
def test_forget_removes_what_is_asked_for_and_only_its_days_are_redone(books, choice, gone):
    before, gone = ids(books), gone.split()
    planned = books.ledger.forget(**choice, dry_run=True)
    assert (ids(books), planned.allocations) == (before, len(gone))
    assert planned.capacities == (choice == {"source": "test"})
    assert books.ledger.forget(**choice) == planned
    left = before - set(gone)
    assert {id for (id,) in books.sql("SELECT allocation_id FROM task_stats")} == left
    assert {str(day.day) for day in books.ledger.aggregate_day().days} == {id[-1] for id in gone}
    for day in "123":
        assert books.total(f"2024-03-0{day}") == 3600 * sum(id[-1] == day for id in left)
    assert books.ledger.verify().errors == 0


def test_a_forgotten_ancient_record_leaves_no_years_to_roll_up(books):
    books.ledger.recorder().queued("wrong", at=at("1975-01-01 00:00"))
    books.ledger.forget(ids=["wrong"])
    assert books.ledger.aggregate_day().days == ()


def test_forget_needs_a_choice(books):
    with pytest.raises(ValueError, match="say what to forget"):
        books.ledger.forget()
    with pytest.raises(TypeError, match="not one str"):
        books.ledger.forget(ids="prod1")


@pytest.mark.parametrize(
    ("answer", "flags", "status", "left"),
    [
        ("", [], 1, 6),
        ("no\n", [], 1, 6),
        ("y\n", [], 0, 5),
        ("", ["--yes"], 0, 5),
        ("y\n", ["--dry-run", "--yes"], 0, 6),
    ],
)
def test_the_command_asks_first(cli, books, monkeypatch, answer, flags, status, left):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    result = cli("forget", "prod1", "--db", books.url, *flags)
    assert (result[0], len(ids(books))) == (status, left)
    assert "1 allocation (prod1) of 'prod', from 2024-03-01 to 2024-03-01" in "".join(result[1:])


def test_a_changed_day_is_reported_and_its_old_figures_are_kept(cli, books):
    books.ledger.forget(ids=["test2"])
    out = cli("aggregate-day", "--db", books.url, "--to", "2024-03-03")[1]
    assert out.count("Revised") == 1
    assert "Revised 2024-03-02: slot-seconds 7,200 -> 3,600, mean wait still 0 s." in out
    assert "s. The usage of gpu changed. See the table aggregate_revisions." in out
    assert sorted(books.sql(REVISIONS)) == [
        ("queued", "total", 0, 0),
        ("resource", "gpu", 7200, 3600),
        ("resource_pool", "unknown", 7200, 3600),
        ("resource_pool_resource", '["unknown","gpu"]', 7200, 3600),
        ("resource_pool_resource", '["unknown","slots"]', 7200, 3600),
        ("source_resource", '["test","gpu"]', 3600, None),
        ("source_resource", '["test","slots"]', 3600, None),
        ("total", "total", 7200, 3600),
        ("username", "test", 3600, None),
        ("username_resource", '["test","gpu"]', 3600, None),
        ("username_resource", '["test","slots"]', 3600, None),
    ]


def test_usage_that_moves_between_users_is_a_revision_too(books):
    books.ledger.recorder("test").allocated("test1", at=at("10:00"), username="bo")
    [revision] = books.ledger.aggregate_day().revised
    assert revision.old_seconds == revision.new_seconds == 7200
    assert ("username", "bo", None, 3600) in books.sql(REVISIONS)
    assert books.sql("SELECT DISTINCT date, revised_time FROM aggregate_revisions") == [
        ("2024-03-01", books.now)
    ]


def revise(books, before, after):
    """Roll up a day with these jobs, put the others in their place, and return the revision."""
    for jobs in (before, after):
        books.ledger.forget(ids=["j0", "j1", "j2"])
        for number, job in enumerate(jobs):
            description = {"username": "ada", **job}
            rec = books.ledger.recorder(description.pop("source", "prod"))
            rec.queued(f"j{number}", at=at("2024-02-28 09:00"), **description)
            if description.get("name") != "cancelled":
                rec.allocated(f"j{number}", at=at("2024-02-28 10:00"))
            rec.released(f"j{number}", at=at("2024-02-28 11:00"))
        done = books.ledger.aggregate_day()
    [revision] = done.revised
    return revision


def by_owner(books, kind):
    rows = books.sql(f"{REVISIONS} WHERE aggregation_type = '{kind}'")
    return {tuple(json.loads(key)): (old, new) for _, key, old, new in rows}


def test_exchanged_accounts_show_in_each_projects_gpu_time(books, bring):
    def export(first, second):
        times = "COMPLETED|2024-03-10T00:00:00|2024-03-10T00:00:00|2024-03-10T02:00:00"
        return (
            "JobID|User|Account|Partition|State|Submit|Start|End|AllocTRES\n"
            f"1|ada|{first}|gpu|{times}|cpu=2,gres/gpu=3\n"
            f"2|bo|{second}|gpu|{times}|cpu=2,gres/gpu=1\n"
        )

    for accounts in (("chem", "math"), ("math", "chem")):
        bring(export(*accounts), replace=True)
        done = books.roll_up("2024-03-12 00:00")
    assert by_owner(books, "project_resource") == {
        ("chem", "gpu"): (21_600, 7200),
        ("math", "gpu"): (7200, 21_600),
    }
    assert by_owner(books, "username_resource") == {}
    assert "Usage moved between projects." in done.revised[0].notes


def test_the_keys_tell_owner_from_resource_whatever_the_names_hold(books):
    odd = 'Å","b\\'
    before = [{"username": "a:b", "resources": {"c": 1}}]
    revise(books, before, [{"username": odd, "resources": {"b:c": 2}}])
    assert by_owner(books, "username_resource") == {
        ("a:b", "slots"): (3600, None),
        ("a:b", "c"): (3600, None),
        (odd, "slots"): (None, 3600),
        (odd, "b"): (None, 7200),
        (odd, "b:c"): (None, 7200),
    }


WAITS_MOVED = "Waits moved between owners or sources."


@pytest.mark.parametrize(
    ("before", "after", "notes"),
    [
        ([{}], [{"source": "test"}], ["Usage moved between sources.", WAITS_MOVED]),
        (
            [{}],
            [{"username": "bo", "project": "p"}],
            ["Usage moved between users and projects.", WAITS_MOVED],
        ),
        (
            [{"project": "p"}, {"username": "bo", "project": "q"}],
            [{"project": "q"}, {"username": "bo", "project": "p"}],
            [
                "Usage moved between owners, and each user's and project's total stands.",
                WAITS_MOVED,
            ],
        ),
        ([{"labels": {"team": "a"}}], [{"labels": {"team": "b"}}], ["Usage by label changed."]),
        ([{}], [{"resources": {"cpu": 1, "gpu": 1}}], ["The usage of cpu and gpu changed."]),
        ([{}], [{}, {"name": "cancelled"}], ["The number or the lengths of the waits changed."]),
    ],
)
def test_a_revision_that_leaves_the_totals_says_what_it_changed(books, before, after, notes):
    revision = revise(books, before, after)
    assert revision.old_seconds == revision.new_seconds
    assert list(revision.notes) == notes


def test_a_rebuild_and_a_provisional_day_are_no_revisions(books):
    books.ledger.recorder().allocated("open", username="ada")
    books.roll_up("2024-03-04 02:00", day="2024-03-04")
    done = books.roll_up("2024-03-05 02:00", rebuild=True)
    assert (len(done.redone), done.revised, books.sql(REVISIONS)) == (4, (), [])


def log(path, end, *runs):
    lines = ["; UnixStartTime: 1709251200", "; TimeZoneString: UTC", f"; EndTime: {end}"]
    lines += [f"{job} 0 0 {run} 1 -1 -1 -1 -1 -1 1 7" + " -1" * 6 for job, run in runs]
    path.write_text("\n".join(lines))
    return path


def test_replace_overrides_a_newer_file_and_recorded_events(cli, books, tmp_path):
    books.ledger.import_file(log(tmp_path / "a", "Sun Mar 3 00:00:00 UTC 2024", (1, 500), (2, 70)))
    books.ledger.recorder("swf").released("1@1709251200", at=at("00:05"))
    books.ledger.aggregate_day()
    right = log(tmp_path / "b", "Sat Mar 2 00:00:00 UTC 2024", (1, 900))
    assert "1 unchanged" in cli("import", right, "--db", books.url)[1]
    assert "1 updated" in cli("import", right, "--db", books.url, "--replace")[1]
    [revision] = books.ledger.aggregate_day().revised
    assert (revision.old_seconds, revision.new_seconds) == (7200 + 370, 7200 + 970)


@pytest.mark.parametrize("runs", [(900, -1), (-1, 900)])
def test_the_rows_of_a_replacing_file_still_compete(books, tmp_path, monkeypatch, runs):
    monkeypatch.setattr(loader, "_BATCH", 1)
    path = log(tmp_path / "a", "Sun Mar 3 00:00:00 UTC 2024", (1, runs[0]), (2, 0), (1, runs[1]))
    books.ledger.import_file(path, replace=True)
    books.ledger.aggregate_day()
    assert books.total() == 7200 + 900
