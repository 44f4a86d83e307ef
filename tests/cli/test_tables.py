"""The commands' tables line up whatever the names, and a name cannot steer the terminal."""

import pytest
from wcwidth import wcswidth

from support.books import Books, at, hold

USERS = ("ada", "田中太郎", "rene\u0301", "🚀", "red\x1b[31m|*")


@pytest.fixture
def db(tmp_path):
    """A ledger in which each of the users has waited, and holds one slot of a full pool."""
    with Books(f"sqlite:///{tmp_path / 'ledger.db'}") as books:
        books.ledger.migrate()
        recorder = books.start("2024-03-02 12:00")
        recorder.capacity("gpu", slots=len(USERS), at=at("00:00"))
        for number, user in enumerate(USERS):
            hold(recorder, f"job{number}", "09:00", "10:00", username=user, resource_pool="gpu")
        hold(recorder, "waiting", "11:00", username="bo", resource_pool="gpu")
        recorder.heartbeat()
        books.ledger.aggregate_day()
        yield books.url


@pytest.mark.parametrize(
    ("command", "next_cell"),
    [
        ("usage --by user,pool --from 2024-03-01 --to 2024-03-01", " gpu "),
        ("waits --by user,pool --from 2024-03-01 --to 2024-03-01", " gpu "),
        ("explain 2024-03-01 total total", " gpu "),
        ("now --list --at 2024-03-01T10:30", " gpu "),
    ],
)
def test_the_column_after_the_users_begins_in_one_place(cli, db, command, next_cell):
    result = cli(*command.split(), "--db", db)
    lines = [line for line in result.output.splitlines() if next_cell in line]
    assert (result.status, len(lines)) == (0, len(USERS))
    assert len({wcswidth(line[: line.index(next_cell)]) for line in lines}) == 1
    assert "\x1b" not in result.output
    assert r"red\x1b[31m" in result.output


def test_the_markdown_table_of_holders_is_straight_and_inert(cli, db):
    result = cli("why", "waiting", "--at", "2024-03-01T12:00", "--db", db)
    lines = [line for line in result.output.splitlines() if line.startswith("| `job")]
    assert (result.status, len(lines)) == (0, len(USERS))
    assert len({wcswidth(line) for line in lines}) == 1
    assert r"red\\x1b\[31m\|\*" in result.output
