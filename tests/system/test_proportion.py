"""Questions whose cost must grow with their size, and not with its square."""

import pytest
from sqlalchemy import create_engine, event

from accounting import Ledger
from accounting.audit import forget


def steps(tmp_path, size, question):
    """How many hundreds of steps SQLite takes, on a chain of tasks of this length."""
    lines = ["allocation_id,task_id,parent_id,username,start_time,end_time"]
    lines += (f"a{n},t{n},t{n - 1},ada,1709251200,1709254800" for n in range(size))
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


QUESTIONS = {
    "forget allocations": lambda ledger, size: (
        ledger.forget(ids=[f"a{n}" for n in range(size)]).allocations
    ),
    "forget tasks": lambda ledger, size: (
        ledger.forget(ids=[f"t{n}" for n in range(size)], dry_run=True).allocations
    ),
    "draw a chain": lambda ledger, _: sum(
        event["ph"] == "X" for event in ledger.timeline(task="t0").trace()["traceEvents"]
    ),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_ten_times_the_tasks_take_about_ten_times_the_steps(tmp_path, monkeypatch, name):
    monkeypatch.setattr(forget, "_BATCH", 50)
    few, many = (steps(tmp_path, size, QUESTIONS[name]) for size in (100, 1000))
    assert 0 < many < 15 * few
