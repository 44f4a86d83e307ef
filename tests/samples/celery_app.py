"""A Celery app for the plugin's tests. Its tasks log when they start and end.

The environment gives its folder, its broker and its ledger. With no ledger, it lacks the plugin.
"""

import json
import os
import signal
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from celery import Celery, current_task
from celery.exceptions import Ignore, Reject
from kombu import Exchange, Queue

from accounting.contrib.celery import install

HOME = Path(os.environ["TEST_HOME"])

app = Celery("celery_app", broker=os.environ["TEST_BROKER"])
if ledger := os.environ.get("TEST_LEDGER"):
    install(app, ledger, spool=HOME / "spool", heartbeat_every=float(os.environ["TEST_HEARTBEAT"]))
app.conf.update(
    worker_lost_wait=1,
    task_routes={"train": "gpu"},
    worker_prefetch_multiplier=8,
    task_queues=[
        Queue("celery"),
        Queue("gpu", routing_key="gpu"),
        Queue("feeds", Exchange("news", type="topic"), routing_key="feed.#"),
        Queue("archive", Exchange("copies", type="topic"), routing_key="#"),
        Queue("index", Exchange("copies", type="topic"), routing_key="#"),
    ],
    **json.loads(os.environ.get("TEST_SETTINGS", "{}")),
)


def note(event):
    thread = threading.get_native_id()
    line = {"task": current_task.request.id, "thread": thread, "event": event, "at": time.time()}
    with (HOME / "tasks.jsonl").open("a") as log:
        log.write(json.dumps(line) + "\n")


@contextmanager
def logged():
    note("start")
    try:
        yield
    finally:
        note("end")


def linger(*_arguments):
    """Stands for what Celery does around a task's function, such as storing a large result."""
    time.sleep(2)


@app.task(before_start=linger, on_success=linger)
def slow_to_wrap_up():
    with logged():
        time.sleep(0.3)


def is_first_run():
    mark = HOME / f"{current_task.request.id}.ran"
    was_run = mark.exists()
    mark.touch()
    return not was_run


@app.task(name="work")
def work(seconds=0):
    with logged():
        time.sleep(seconds)


@app.task(name="train", accounting={"project": "vision", "slots": 4})
def train(seconds=0):
    work.run(seconds)


@app.task(name="flaky", bind=True)
def flaky(self, seconds=0, countdown=0):
    with logged():
        time.sleep(seconds)
        if self.request.retries == 0:
            raise self.retry(countdown=countdown)


@app.task(name="raises")
def raises(name):
    with logged():
        raise {"error": RuntimeError(), "ignore": Ignore(), "reject": Reject()}[name]


@app.task(name="gated")
def gated(gate):
    """Runs until the test makes a file."""
    with logged():
        while not (HOME / gate).exists():
            time.sleep(0.02)


@app.task(name="dies")
def dies(seconds):
    """Is killed in its first run, as by the kernel when memory runs out."""
    with logged():
        time.sleep(seconds)
        if is_first_run():
            note("end")
            os.kill(os.getpid(), signal.SIGKILL)


@app.task(name="dies_and_returns", acks_late=True, reject_on_worker_lost=True)
def dies_and_returns(seconds):
    dies.run(seconds)


@app.task(name="stubborn")
def stubborn():
    """Outlasts any time limit, and logs that it is alive."""
    note("start")
    while True:
        time.sleep(0.05)
        note("end")
