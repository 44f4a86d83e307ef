"""A small scheduler master that keeps a ledger. Copy the calls to `self.recorder`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from accounting import Ledger

POOLS = {"gpu": 8, "cpu": 32}


@dataclass
class Job:
    """What the master saves of a job."""

    id: str
    user: str
    project: str
    pool: str
    slots: int
    duration: timedelta
    submitted: datetime
    started: datetime | None = None

    @property
    def description(self) -> dict[str, Any]:
        """The job as the ledger is told it. A pool's slots are the resource it is named for."""
        return {
            "username": self.user,
            "project": self.project,
            "resource_pool": self.pool,
            "slots": self.slots,
            "resources": {self.pool: self.slots},
        }


class Master:
    """Schedules first come, first served. `jobs` is its saved state, which outlives a restart."""

    def __init__(self, ledger: Ledger, jobs: list[Job], clock: Callable[[], datetime]) -> None:
        self.jobs = jobs
        self.clock = clock

        # At each start: make a new recorder, restore what survived, then recover.
        self.recorder = ledger.recorder(source="demo")
        for job in jobs:
            self.recorder.restored(
                job.id, request_time=job.submitted, start_time=job.started, **job.description
            )
        self.recorder.recover()
        for pool, slots in POOLS.items():
            self.recorder.capacity(pool, slots=slots, resources={pool: slots})

    def submit(self, job: Job) -> None:
        self.jobs.append(job)
        self.recorder.queued(job.id, at=job.submitted, **job.description)

    def tick(self) -> None:
        """Run the scheduling loop once."""
        now = self.clock()
        for job in list(self.jobs):
            if job.started and job.started + job.duration <= now:
                self.jobs.remove(job)
                self.recorder.released(job.id, outcome="completed")

        for pool, capacity in POOLS.items():
            in_pool = [job for job in self.jobs if job.pool == pool]
            free = capacity - sum(job.slots for job in in_pool if job.started)
            for job in (job for job in in_pool if not job.started):
                if job.slots > free:
                    break
                free -= job.slots
                job.started = now
                self.recorder.allocated(job.id, at=now)

        # If the master dies, jobs that do not come back are billed up to here.
        self.recorder.heartbeat()
