"""Small logs in the Standard Workload Format."""

from support.books import at

# The first twelve of a line's eighteen fields.
COLUMNS = (
    "number", "submit", "wait", "run", "processors", "cpu_time", "memory",
    "requested_processors", "requested_time", "requested_memory", "status", "user",
)  # fmt: skip
START = int(at("00:00").timestamp())
HEADER = f"; Computer: Blåbär\n; UnixStartTime: {START}\n; MaxProcs: 64\n"


def job(number=1, submit=0, wait=10, run=100, procs=2, status=1, user=7, queue=-1, partition=-1):
    """One line of a log. The format writes -1 for what is unknown."""
    return (
        f"{number} {submit} {wait} {run} {procs} -1 -1 99 -1 -1 {status} {user} 1 -1 "
        f"{queue} {partition} -1 -1\n"
    )


TEXT = HEADER + job(1) + job(2)
