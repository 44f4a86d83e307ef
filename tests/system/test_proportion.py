"""Questions whose cost must grow with their size, and not with its square."""

import pytest
from sqlalchemy import create_engine, event

from accounting import Ledger
from accounting.audit import forget


def steps(tmp_path, size, question):
    """How many hundreds of steps SQLite takes, on a chain of tasks of this length."""
    lines = ["allocation_id,task_id,parent_id,username,start_time,end_time"]
    lines += (
        f"a{number},t{number},t{number - 1},ada,1709251200,1709254800" for number in range(size)
    )
    (tmp_path / "jobs.csv").write_text("\n".join(lines) + "\n")
    taken = []
    engine = create_engine(f"sqlite:///{tmp_path / f'{size}.db'}")

    @event.listens_for(engine, "connect")
    def count(connection, _):
        connection.set_progress_handler(lambda: taken.append(1), 100)

    with Ledger(engine) as ledger:
        ledger.import_file(tmp_path / "jobs.csv")
        taken.clear()
        assert question(ledger, size) == size
    engine.dispose()
    return len(taken)


def forget_allocations(ledger, size):
    return ledger.forget(ids=[f"a{number}" for number in range(size)]).allocations


def forget_tasks(ledger, size):
    return ledger.forget(ids=[f"t{number}" for number in range(size)], dry_run=True).allocations


def draw_a_chain(ledger, _size):
    events = ledger.timeline(task="t0").trace()["traceEvents"]
    return sum(event["ph"] == "X" for event in events)


@pytest.mark.parametrize("question", [forget_allocations, forget_tasks, draw_a_chain])
def test_ten_times_the_tasks_take_about_ten_times_the_steps(tmp_path, monkeypatch, question):
    monkeypatch.setattr(forget, "_BATCH", 50)
    few, many = (steps(tmp_path, size, question) for size in (100, 1000))
    assert 0 < many < 15 * few
