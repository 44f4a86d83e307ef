"""A small scheduler master that keeps a ledger. Copy the calls to `self.recorder`."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from accounting import Ledger

TIME_LIMIT = timedelta(hours=24)


@dataclass(frozen=True)
class Pool:
    """A part of the cluster, and the resources that come with each of its slots."""

    name: str
    slots: int
    per_slot: dict[str, int]

    def resources(self, slots: int) -> dict[str, int]:
        return {resource: slots * amount for resource, amount in self.per_slot.items()}


@dataclass
class Job:
    """What the master saves of a job."""

    id: str
    user: str
    project: str
    pool: Pool
    slots: int
    duration: timedelta
    submitted: datetime
    name: str | None = None
    started: datetime | None = None
    outcome: str = "completed"  # How it is going to end.

    @property
    def description(self) -> dict[str, Any]:
        """The job as the ledger is told it."""
        return {
            "name": self.name,
            "username": self.user,
            "project": self.project,
            "resource_pool": self.pool.name,
            "slots": self.slots,
            "resources": self.pool.resources(self.slots),
        }

    @property
    def used(self) -> dict[str, float]:
        """What a node's agent would have measured. Jobs of one user and name behave alike."""
        habits, luck = random.Random(f"{self.user} {self.name}"), random.Random(self.id)

        def share() -> float:
            return habits.uniform(0.15, 0.95) * luck.uniform(0.8, 1)

        held = self.pool.resources(self.slots)
        used = {"time_limit_seconds": TIME_LIMIT.total_seconds()}
        if "cpu" in held:
            used["cpu_seconds"] = share() * held["cpu"] * self.duration.total_seconds()
        if "memory" in held:
            used["peak_memory"] = share() * held["memory"]
        if any(resource.startswith("gpu") for resource in held):
            used["gpu_utilisation"] = share()
        return used


class Master:
    """Schedules first come, first served. `jobs` is its saved state, which outlives a restart."""

    def __init__(
        self,
        ledger: Ledger,
        pools: list[Pool],
        jobs: list[Job],
        clock: Callable[[], datetime],
        spool: Path | None = None,
    ) -> None:
        self.pools = pools
        self.jobs = jobs
        self.clock = clock

        # At each start: make a new recorder, restore what survived, then recover.
        self.recorder = ledger.recorder(source="demo", spool=spool)
        for job in jobs:
            self.recorder.restored(
                job.id, request_time=job.submitted, start_time=job.started, **job.description
            )
        self.recorder.recover()
        for pool in pools:
            self.recorder.capacity(
                pool.name, slots=pool.slots, resources=pool.resources(pool.slots)
            )

    def submit(self, job: Job) -> None:
        self.jobs.append(job)
        self.recorder.queued(job.id, at=job.submitted, **job.description)

    def tick(self) -> None:
        """Run the scheduling loop once."""
        now = self.clock()
        for job in list(self.jobs):
            if job.started and job.started + job.duration <= now:
                self.jobs.remove(job)
                self.recorder.released(job.id, outcome=job.outcome, used=job.used)

        for pool in self.pools:
            in_pool = [job for job in self.jobs if job.pool == pool]
            free = pool.slots - sum(job.slots for job in in_pool if job.started)
            for job in (job for job in in_pool if not job.started):
                if job.slots > free:
                    break
                free -= job.slots
                job.started = now
                self.recorder.allocated(job.id, at=now)

        # If the master dies, jobs that do not come back are billed up to here.
        self.recorder.heartbeat()
