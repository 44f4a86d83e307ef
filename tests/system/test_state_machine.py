"""Any history of calls, restarts, clock steps, roll-ups and corrections agrees with the model."""

from contextlib import contextmanager
from datetime import timedelta
from functools import partial

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from support import oracle
from support.books import at
from support.model_ledger import ModelLedger
from support.workloads import SETTINGS, descriptions

picks = st.integers(0, 1000)
delays = st.sampled_from([False, False, True])
steps = st.timedeltas(timedelta(days=2), timedelta(days=400))
steps_back = st.integers(-400, -100).map(timedelta)  # To before the source began.


class Cluster(RuleBasedStateMachine):
    """Each call is stamped when it is made, and is then delivered at once, late, or twice."""

    def __init__(self, books):
        super().__init__()
        self.books, self.model = books, ModelLedger()
        self.masters, self.jobs, self.unsent, self.sent = {}, {}, [], []
        self.number, self.zone = 0, None

    @initialize(setting=st.sampled_from(SETTINGS), beating=st.booleans(), first=descriptions)
    def begin(self, setting, beating, first):
        self.zone, self.beating = setting[0], beating
        self.books.reset(self.zone)
        self.books.set(at("00:00", setting[1]))
        self.give_the_source_a_past()
        self.start_master()
        if beating:
            self.heartbeat(pick=0, late=False)
        self.submit(first, granted=True, late=False)

    @rule(description=descriptions, granted=st.booleans(), late=delays)
    def submit(self, description, granted, late):
        self.number += 1
        id, now = f"j{self.number}", self.tick()
        self.jobs[id] = {"description": description, "request": now, "grant": None}
        self.say(late, "queued", id, now, description, {"description": description, "request": now})
        if granted:
            self.grant(id, late)

    @precondition(lambda self: self.jobs)
    @rule(pick=picks, late=delays)
    def move_a_job_on(self, pick, late):
        id = list(self.jobs)[pick % len(self.jobs)]
        if self.jobs[id]["grant"] is None and pick % 5:
            return self.grant(id, late)
        del self.jobs[id]
        now = self.tick()
        self.say(late, "released", id, now, {}, {"end": now})

    @precondition(lambda self: self.beating)
    @rule(pick=picks, late=delays)
    def heartbeat(self, pick, late):
        """One in four comes from any master, since an old one may still be running."""
        master = self.master if pick % 4 != 3 else list(self.masters)[pick % len(self.masters)]
        now = self.tick()
        call = partial(self.masters[master].heartbeat, at=now)
        self.post(late, call, partial(self.model.heartbeat, master, now))

    @rule(data=st.data(), recovers=st.sampled_from([True, True, False]))
    def restart(self, data, recovers):
        self.start_master()
        for id, job in list(self.jobs.items()):
            if data.draw(st.booleans()):
                del self.jobs[id]
                continue
            said = {"request_time": job["request"], "start_time": job["grant"]}
            self.say(data.draw(delays), "restored", id, self.tick(), said | job["description"], job)
        if recovers:
            self.recover()

    @precondition(lambda self: self.master not in self.model.ran)
    @rule()
    def recover(self):
        self.model.recover(self.master, self.tick())
        self.masters[self.master].recover()

    @precondition(lambda self: self.unsent)
    @rule(pick=picks)
    def deliver_late(self, pick):
        self.post(False, *self.unsent.pop(pick % len(self.unsent)))

    @precondition(lambda self: self.sent)
    @rule(pick=picks)
    def repeat(self, pick):
        self.post(False, *self.sent[pick % len(self.sent)])

    @precondition(lambda self: self.model.entries)
    @rule(pick=picks)
    def forget(self, pick):
        id = list(self.model.entries)[pick % len(self.model.entries)]
        del self.model.entries[id]
        assert self.books.ledger.forget(ids=[id]).allocations == 1

    @rule(by=st.timedeltas(timedelta(0), timedelta(hours=40)) | st.just(timedelta(hours=20)))
    def advance_the_clock(self, by):
        self.books.now += by

    @precondition(lambda self: self.beating)
    @rule(step=steps, then=st.sampled_from(["heartbeat", "roll up", "restart"]), data=st.data())
    def heartbeat_under_a_clock_that_is_ahead(self, step, then, data):
        """The model is not told of it, since it must add nothing to the one before."""
        self.heartbeat(pick=0, late=False)
        with self.clock_stepped(step):
            self.masters[self.master].heartbeat()
        if then == "heartbeat":
            self.heartbeat(pick=0, late=False)
        elif then == "restart":
            self.restart(data, recovers=True)
        else:
            self.books.ledger.aggregate_day()

    @precondition(lambda self: self.beating)
    @rule(step=steps_back)
    def heartbeat_under_a_clock_that_is_behind(self, step):
        with self.clock_stepped(step):
            self.masters[self.master].heartbeat()
        self.heartbeat(pick=0, late=False)

    @rule(step=steps, data=st.data())
    def recover_under_a_clock_that_is_ahead(self, step, data):
        """A master starts and recovers, and is replaced. The model is told the true times."""
        self.model.recover(self.tick(), self.tick())
        with self.clock_stepped(step):
            self.books.ledger.recorder().recover()
        self.restart(data, recovers=True)

    @rule(step=st.integers(2, 40).map(timedelta) | steps_back)
    def roll_up_under_a_wrong_clock(self, step):
        with self.clock_stepped(step):
            self.books.ledger.aggregate_day()
        self.books.ledger.aggregate_day()

    @rule()
    def roll_up_today(self):
        self.books.ledger.aggregate_day(oracle.civil_day(self.books.now, self.zone))

    @rule()
    def roll_up(self):
        assert "mismatch" not in self.books.ledger.verify().counts
        self.books.ledger.aggregate_day()
        today = str(oracle.civil_day(self.books.now, self.zone))

        def finished(tables):
            """Without the empty days, of which forgotten records leave some behind."""
            return [
                row
                for name, rows in tables.items()
                for row in rows
                if row[0] < today and (row[-1] or name != "resource_aggregates")
            ]

        expected = oracle.tables(list(self.model.jobs()), self.zone, self.books.now)
        stored = self.books.tables()
        assert finished(stored) == finished(expected)
        assert not [row for rows in stored.values() for row in rows if row[0] > today]
        assert not {"mismatch", "stale", "missing"} & self.books.ledger.verify().counts.keys()

    def teardown(self):
        if self.zone:
            self.books.now += timedelta(hours=26)
            self.roll_up()
            while self.unsent:
                self.deliver_late(-1)
            self.roll_up()

    @contextmanager
    def clock_stepped(self, step):
        self.books.now += step
        yield
        self.books.now -= step

    def give_the_source_a_past(self):
        """Without one, a clock that is behind cannot be told from a first one that was ahead."""
        with self.clock_stepped(-timedelta(days=30)):
            founder = self.books.ledger.recorder()
            founder.recover()
        founder.allocated("counts for nothing", slots=0)
        founder.released("counts for nothing")

    def start_master(self):
        self.master = self.tick()
        self.masters[self.master] = self.books.ledger.recorder()

    def grant(self, id, late):
        now = self.jobs[id]["grant"] = self.tick()
        self.say(late, "allocated", id, now, {}, {"grant": now})

    def say(self, late, method, id, now, arguments, meaning):
        call = partial(getattr(self.masters[self.master], method), id, at=now, **arguments)
        self.post(late, call, partial(self.model.event, self.master, id, now, **meaning))

    def post(self, late, *both):
        (self.unsent if late else self.sent).append(both)
        for call in () if late else both:
            call()

    def tick(self):
        self.books.now += timedelta(minutes=7, microseconds=1)
        return self.books.now


def test_the_ledger_always_agrees_with_the_model(books):
    run_state_machine_as_test(lambda: Cluster(books), settings=settings(stateful_step_count=40))
