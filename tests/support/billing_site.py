"""`Site`, which records, imports and corrects random jobs, and tells `model_bills` the truth."""

from collections import Counter
from datetime import timedelta

from support import billing_draws as draws
from support.model_bills import DAY, ModelBills, first_day, midnight
from support.model_files import with_parents, write_holds

# Each first month is at most two before a change of the clocks, a leap day or a new year.
FIRST_MONTHS = {
    "UTC": "2024-01",
    "Europe/Stockholm": "2024-03",  # The clocks change on its last day.
    "America/Santiago": "2024-08",  # 8 September has no midnight.
    "Australia/Lord_Howe": "2024-09",
    "Asia/Kathmandu": "2023-12",
}
FIELDS = ("outcome", "qos", "suspended", "start", "end", "username", "project", "pool", "resources")


class Site:
    """A ledger with three sources, and its `model`. A step with no job to work on does nothing.

    `happened` counts the situations that the steps have brought about.
    """

    def __init__(self, books, folder, rng, digits):
        self.books, self.ledger, self.folder, self.rng = books, books.ledger, folder, rng
        zone = rng.choice(sorted(FIRST_MONTHS))
        self.model = ModelBills(zone, digits, draws.FIRST_POLICY)
        self.month = FIRST_MONTHS[zone]  # The next to close.
        self.earliest = midnight(first_day(self.month), zone)  # For the start of a job.
        self.happened = Counter()
        self.submitted = Counter()  # By source, so that the sources have the same ids.
        self.forgotten = []
        self.lost = set()  # The sources and ids of the holds whose end was only inferred.

        books.reset(zone)
        books.set(self.earliest + 33 * DAY)
        self.recorders = {source: self.ledger.recorder(source) for source in ("live", "trusted")}
        self.heartbeat()

    # Steps

    def add_a_job(self):
        job = self.new_job(self.rng.choice(draws.SOURCES))
        self.take_up(job)
        self.note("a late job", self.is_billed(job))

    def start_a_job(self, source=None):
        job = self.new_job(source or self.rng.choice(draws.SOURCES))
        self.take_up(job._replace(is_open=True, outcome=None))

    def end_a_job(self):
        """Report the end of a running or lost job, before or after what has been billed of it."""
        old = self.pick(lambda job: job.is_open or (job.source, job.id) in self.lost)
        if old is None:
            return
        earliest = min(old.start + timedelta(minutes=10), self.books.now)
        end = self.rng.choice([self.books.now, draws.moment(self.rng, earliest, self.books.now)])
        job = old._replace(end=end, is_open=False, outcome=self.rng.choice(draws.OUTCOMES))
        self.lost.discard((job.source, job.id))
        if job.source == "files":
            self.import_jobs([job])
        else:
            self.release(job)
        self.note("the end of a billed running job", self.is_billed(old))

    def release_earlier(self):
        """Of two reported ends the earlier stands, with its outcome."""
        old = self.pick(lambda job: job.source != "files" and self.has_reported_end(job))
        if old is not None:
            end = old.start + (old.end - old.start) * self.rng.choice([0.3, 0.9])
            self.release(old._replace(end=end, outcome=self.rng.choice(draws.OUTCOMES)))

    def crash(self):
        """The master dies with its running jobs. They end where they were last known to run."""
        self.start_a_job("live")
        self.books.now += timedelta(hours=1)
        self.recorders["live"] = self.ledger.recorder("live")
        self.recorders["live"].recover()
        for key, job in self.model.holds.items():
            if job.source == "live" and job.is_open:
                self.model.holds[key] = job._replace(is_open=False, outcome="lost")
                self.lost.add(key)
                self.note("a billed job is lost", self.is_billed(job))
        self.pass_time(timedelta(minutes=1))
        self.heartbeat()

    def replace_a_job(self, field=None):
        old = self.pick(lambda job: job.source == "files" and not job.is_open)
        if old is not None:
            field = field or self.rng.choice(FIELDS)
            job = draws.with_one_field_changed(self.rng, old, field, self.earliest, self.books.now)
            self.import_jobs([job], replace=True)
            self.note("a billed job is replaced", self.is_billed(old))
            self.note("a refunded job is replaced", self.model.is_refunded(old))

    def change_an_outcome(self):
        """This changes no daily figure, so no day becomes stale."""
        self.replace_a_job("outcome")

    def rename_a_job(self):
        """Neither does this, but the job loses any refund that named it."""
        old = self.pick(lambda job: job.source == "files" and not job.is_open)
        if old is not None:
            self.forget(old)
            self.import_jobs([old._replace(id=self.new_id("files"))])

    def forget_a_job(self):
        if job := self.pick(lambda job: True):
            self.forget(job)
            self.note("a billed job is forgotten", self.is_billed(job))
            if job.source == "files" and not job.is_open:
                self.forgotten.append(job)

    def import_a_forgotten_job(self):
        if self.forgotten:
            self.import_jobs([self.forgotten.pop()])

    # What the steps are made of

    def new_id(self, source):
        self.submitted[source] += 1
        return f"j{self.submitted[source]}"

    def new_job(self, source):
        return draws.hold(self.rng, source, self.new_id(source), self.earliest, self.books.now)

    def take_up(self, job):
        """Give the ledger a job that it has not heard of."""
        if job.source == "files":
            self.import_jobs([job])
            return
        self.recorders[job.source].allocated(
            job.id,
            at=job.start,
            username=job.username,
            project=job.project,
            resource_pool=job.pool,
            slots=1,
            resources=with_parents(job),
            labels={"qos": job.qos},
        )
        if job.is_open:
            self.model.holds[job.source, job.id] = job
            self.extend_running_jobs()
        else:
            self.release(job)

    def release(self, job):
        self.recorders[job.source].released(job.id, at=job.end, outcome=job.outcome)
        self.model.holds[job.source, job.id] = job

    def import_jobs(self, jobs, replace=False):
        """Import a file of the present moment. A job that it shows as running counts until then."""
        path, now = write_holds(self.folder / "jobs.csv", jobs), self.books.now
        summary = self.ledger.import_file(path, source="files", as_of=now, replace=replace)
        assert summary.rejected == 0
        for job in jobs:
            self.model.holds[job.source, job.id] = job._replace(end=now) if job.is_open else job

    def forget(self, job):
        assert self.ledger.forget(source=job.source, ids=[job.id]).allocations == 1
        del self.model.holds[job.source, job.id]

    def heartbeat(self):
        self.recorders["live"].heartbeat()
        self.last_heartbeat = self.books.now
        self.extend_running_jobs()

    def show_life(self):
        """Have every source show that it lives. One with no heartbeats gets an empty hold."""
        self.heartbeat()
        for source in ("trusted", "files"):
            sign_of_life = self.new_job(source)._replace(start=self.books.now, end=self.books.now)
            self.take_up(sign_of_life)
            del self.model.holds[source, sign_of_life.id]

    def pass_time(self, length):
        self.books.now += length
        self.extend_running_jobs()

    def extend_running_jobs(self):
        """A recorded job runs until the last heartbeat, or in a source with none, until now."""
        known_until = {"live": self.last_heartbeat, "trusted": self.books.now}
        for key, job in self.model.holds.items():
            if job.is_open and job.source in known_until:
                self.model.holds[key] = job._replace(end=max(job.start, known_until[job.source]))

    def pick(self, is_suitable):
        jobs = [job for job in self.model.holds.values() if is_suitable(job)]
        return self.rng.choice(jobs) if jobs else None

    def has_reported_end(self, job):
        return not job.is_open and (job.source, job.id) not in self.lost

    def is_billed(self, job):
        return job.start < midnight(first_day(self.month), self.model.zone)

    def note(self, situation, has_happened=True):
        self.happened[situation] += bool(has_happened)
