"""Lines of PBS accounting logs. Times are minutes since midnight UTC on 1 March 2024."""

from datetime import UTC, timedelta

from support.books import at

DAY = 24 * 60


def moment(minute):
    return at("00:00") + timedelta(minutes=minute)


def unix(minute):
    return int(moment(minute).timestamp())


def record(minute, type, job, message="", zone=UTC):
    return f"{moment(minute).astimezone(zone):%m/%d/%Y %H:%M:%S};{type};{job};{message}\n"


def about(created, eligible=None, queue="main"):
    """The fields with which each describing record begins. `eligible=False` is not yet."""
    etime = 0 if eligible is False else unix(eligible or created)
    times = f"ctime={unix(created)} qtime={unix(created)} etime={etime}"
    return f"user=ada group=lab jobname=run queue={queue} {times}"


def queued(job, created, more="Resource_List.ncpus=4", *, zone=UTC, **known):
    """A Q record as recent releases of PBS Pro write it."""
    return record(created, "Q", job, f"{about(created, **known)} {more}", zone)


def started(job, created, start, more="exec_host=n1/0*4", *, zone=UTC, **known):
    return record(start, "S", job, f"{about(created, **known)} start={unix(start)} {more}", zone)


def ended(
    job, created, start, end, more="exec_host=n1/0*4", *, status=0, type="E", zone=UTC, **known
):
    """An E record, or with `type="R"`, PBS Pro's record of a run that is to be repeated."""
    times = f"start={unix(start)} {more} session=1 end={unix(end)}"
    return record(end, type, job, f"{about(created, **known)} {times} Exit_status={status}", zone)


def resized(job, created, start, minute, more, *, type="c", zone=UTC):
    return record(minute, type, job, f"{about(created)} start={unix(start)} {more}", zone)
