"""Which allocations `forget` takes an id for, and what that costs."""

import io

import pytest

from accounting import LedgerError
from accounting.audit import forget
from support.books import at, ids

RAY_TASK = "e0dc174c83599034ffffffffffffffffffffffff01000000"
ALLOCATIONS = {
    "train.1": {"task_id": "train", "name": "resnet"},
    "train.2": {"task_id": "train", "name": "resnet"},
    "trainer": {},
    "eval": {},
    "eval.retry": {"task_id": "eval"},
    "job-17": {},
    "7@1709251200": {},
    "70@1709251200": {},
    "8@1709251200": {},
    "8@1709999999": {},
    "3fa85f64": {"name": "bash"},
    "3fb11111": {"name": "bash"},
    "try-one": {"task_id": "sweep"},
    "try-two": {"task_id": "sweep"},
    f"{RAY_TASK}/0": {"task_id": RAY_TASK},
}


def record(books, id, source="prod", day="2024-03-01", **description):
    books.start(f"{day} 10:00", source).allocated(id, username="ada", **description)


@pytest.fixture
def books(books):
    for id, description in ALLOCATIONS.items():
        record(books, id, **description)
    return books


def gone(books):
    return ALLOCATIONS.keys() - ids(books)


@pytest.mark.parametrize(
    ("text", "removed"),
    [
        ("train.1", {"train.1"}),
        ("eval", {"eval"}),
        ("train", {"train.1", "train.2"}),
        ("resnet", {"train.1", "train.2"}),
        ("7", {"7@1709251200"}),
        ("7@1709251200", {"7@1709251200"}),
        ("3fa8", {"3fa85f64"}),
        ("swe", {"try-one", "try-two"}),
        ("try-o", {"try-one"}),
        (f"{RAY_TASK.upper()}02000000", {f"{RAY_TASK}/0"}),
    ],
)
def test_an_id_removes_what_it_names_and_a_rerun_removes_nothing_more(books, text, removed):
    assert removed <= {attempt.allocation_id for attempt in books.ledger.show(text)}
    planned = books.ledger.forget(ids=[text], dry_run=True)
    assert (set(planned.examples), planned.unmatched, gone(books)) == (removed, (), set())
    assert books.ledger.forget(ids=[text]) == planned
    assert gone(books) == removed
    record(books, f"{text}-later", name=text)
    again = books.ledger.forget(ids=[text])
    assert (again.allocations, again.unmatched) == (0, (text,))
    assert "has been forgotten" in again.notes[0]


@pytest.mark.parametrize("text", ["3f", "trai", "bash", "8"])
def test_an_id_that_fits_several_tasks_is_refused_before_anything_is_removed(books, text):
    with pytest.raises(LedgerError, match=r"ambiguous: it matches the tasks '.*' in 'prod', '"):
        books.ledger.forget(ids=["eval", text])
    assert gone(books) == set()


def test_a_task_in_two_sources_needs_its_source(books):
    record(books, "other.1", "test", task_id="train")
    with pytest.raises(LedgerError, match="'train' in 'prod', 'train' in 'test'"):
        books.ledger.forget(ids=["train"])
    for source, removed in (("test", ("other.1",)), ("prod", ("train.1", "train.2"))):
        assert books.ledger.forget(ids=["train"], source=source).examples == removed


def test_a_refusal_names_the_keyword_or_the_flag(cli, books):
    with pytest.raises(LedgerError, match=r"that you mean, or source=\.$"):
        books.ledger.forget(ids=["bash"])
    assert "that you mean, or --source." in cli("forget", "bash", "--db", books.url, "--yes")[2]


def test_an_id_is_not_taken_for_the_beginning_of_a_greater_number(books):
    assert books.ledger.forget(ids=["job-1"]).unmatched == ("job-1",)
    assert gone(books) == set()


def test_an_allocations_id_outside_the_source_or_the_days_is_no_prefix(books):
    record(books, "job", "test", "2024-03-05")
    for narrowed in ({"source": "prod"}, {"to_day": "2024-03-02"}):
        done = books.ledger.forget(ids=["job"], **narrowed)
        assert (done.allocations, done.unmatched) == (0, ("job",))


def test_a_task_is_forgotten_by_days_and_again_once_it_is_recorded_anew(books):
    record(books, "train.3", day="2024-03-05", task_id="train")
    assert books.ledger.forget(ids=["train"], from_day="2024-03-05").examples == ("train.3",)
    assert books.ledger.forget(ids=["train"]).examples == ("train.1", "train.2")
    record(books, "train.1", task_id="train")
    assert books.ledger.forget(ids=["train"]).examples == ("train.1",)


def test_an_interrupted_run_is_finished_by_the_same_command(books, monkeypatch):
    remove = forget._remove

    def remove_the_first_only(page, tx):
        if page[0].allocation_id == "train.2":
            raise KeyboardInterrupt
        return remove(page, tx)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(forget, "_BATCH", 1)
        patch.setattr(forget, "_remove", remove_the_first_only)
        books.ledger.forget(ids=["resnet", "eval"])
    assert gone(books) == {"eval", "train.1"}
    books.ledger.forget(ids=["resnet", "eval"])
    assert gone(books) == {"eval", "train.1", "train.2"}


def test_the_longest_texts_can_be_remembered(books):
    long = "".join(chr(0x20000 + 97 * number) for number in range(255))
    books.start(at("10:00"), long).queued("x", task_id=long[::-1], name=long)
    assert books.ledger.forget(ids=[long]).examples == ("x",)


@pytest.mark.parametrize("flags", [[], ["--dry-run"], ["--yes"]])
def test_the_command_says_what_each_id_matched(cli, books, monkeypatch, flags):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    _, out, messages = cli("forget", "resnet", "typo", "--db", books.url, *flags)
    assert messages.splitlines()[:2] == [
        "'resnet' is the name of the task 'train' in 'prod', and matches 2 allocations.",
        "'typo' matches nothing.",
    ]
    assert "2 allocations (train.1, train.2)" in out + messages
