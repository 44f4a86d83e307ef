"""A DAG for `test_airflow.py`, run by Airflow. Each task logs when it was on a worker."""

import json
import os
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.triggers.file import FileTrigger
from airflow.sdk import DAG, BaseOperator, get_current_context, task

HOME = Path(os.environ["AIRFLOW_HOME"])


@contextmanager
def logged():
    """Log the running try as it leaves its worker. Yields its number."""
    instance = get_current_context()["ti"]
    name = instance.task_id
    if instance.map_index >= 0:
        name += f"/{instance.map_index}"
    start = time.time()
    try:
        time.sleep(0.2)
        yield instance.try_number
    finally:
        line = {"task": name, "number": instance.try_number, "start": start, "end": time.time()}
        with (HOME / "runs.jsonl").open("a") as log:
            log.write(json.dumps(line) + "\n")


@task(retries=1, retry_delay=timedelta(seconds=2))
def flaky():
    with logged() as number:
        if number == 1:
            raise RuntimeError("the first try fails")


@task
def shard(index):
    with logged():
        pass


@task(pool="small", pool_slots=2, priority_weight=9)
def hog():
    with logged():
        (HOME / "hog runs").touch()
        while not (HOME / "go").exists():
            time.sleep(0.1)


@task(pool="small")
def starved():
    with logged():
        pass


@task.short_circuit
def branch():
    with logged():
        return False


@task.sensor(mode="reschedule", poke_interval=3600)
def sensor():
    with logged():
        return (HOME / "go").exists()


class Deferring(BaseOperator):
    def execute(self, context):
        with logged():
            trigger = FileTrigger(str(HOME / "go"), poke_interval=0.2)
            self.defer(trigger=trigger, method_name="resume")

    def resume(self, context, event):
        with logged():
            pass


with DAG("etl", schedule=None, default_args={"owner": "ada"}):
    flaky()
    shard.expand(index=[0, 1])
    hog()
    starved()
    starved.override(task_id="cancelled")()
    branch() >> shard.override(task_id="skipped")(0)
    sensor()
    Deferring(task_id="deferring")
    EmptyOperator(task_id="empty")
