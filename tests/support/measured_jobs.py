"""Recording jobs with measurements, whose figures are easy to work out by hand."""

from datetime import timedelta

from support.books import at

HOUR = 3600


def run(rec, id, used=None, *, start="01:00", hours=1, outcome="completed", **description):
    """Record a hold, by default ada's, of 4 CPUs and 16 GiB. With no `hours`, it stays open."""
    usual = {"username": "ada", "resources": {"cpu": 4, "memory": 16}}
    rec.queued(id, at=at(start), **usual | description)
    rec.allocated(id, at=at(start))
    if hours is not None:
        rec.released(id, at=at(start) + timedelta(hours=hours), outcome=outcome, used=used)
    elif used:
        rec.measured(id, used)


def record_sweep(rec, name="sweep", **description):
    """Three runs of an hour that ask for 16 CPUs, 64 GiB and a day, and need 3, 10 and an hour."""
    for number, (cpus, peak) in enumerate([(2, 10), (3, 6), (1, 8)]):
        used = {"cpu_seconds": cpus * HOUR, "peak_memory": peak, "time_limit_seconds": 24 * HOUR}
        size = {"resources": {"cpu": 16, "memory": 64}}
        run(rec, f"{name}-{number}", used, name=name, **size | description)
