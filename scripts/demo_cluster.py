"""The simulated cluster of the live demo: its pools, its teams, their jobs, and its policy."""

import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from accounting.model.months import Month
from demo_master import Job, Pool

A100 = Pool("a100", 32, {"gpu:a100": 1, "cpu": 8, "memory": 64})
H100 = Pool("h100", 16, {"gpu:h100": 1, "cpu": 12, "memory": 128})
CORES = Pool("cpu", 256, {"cpu": 1, "memory": 4})
POOLS = [A100, H100, CORES]

MANAGER = "robotics-lead"
USER = "vision-1"


class Team(NamedTuple):
    """Some users who share a project. They are numbered, as `vision-1` is."""

    name: str
    size: int
    project: str
    pools: list[Pool]
    job_names: list[str]


TEAMS = [
    Team("vision", 3, "imaging", [A100, A100, H100], ["train-detector", "segment", "evaluate"]),
    Team("control", 2, "grasping", [A100, CORES], ["rollout", "train-policy"]),
    Team("speech", 3, "dictation", [A100, H100, CORES], ["pretrain", "finetune", "transcribe"]),
    Team("fluids", 2, "turbulence", [CORES], ["mesh", "solve"]),
    Team("theory", 1, "lattices", [CORES, A100], ["sample", "search"]),
]
_SIZES = {A100.name: [1, 1, 2, 4, 8], H100.name: [1, 2, 4, 8], CORES.name: [8, 16, 32, 64]}
_MEAN_MINUTES_APART = 14
_ONE_FAILS_IN = 17
_OFFICE_HOURS = range(7, 19)

RATES = """\
resource,price,currency
cpu,0.02,EUR
memory,0.002,
gpu:a100,1.20,
gpu:h100,2.40,
"""
ORGANISATION = f"""\
project,unit,parent,managers
imaging,Robotics,Engineering,{MANAGER}
grasping,Robotics,,
dictation,Language,Engineering,
turbulence,Physics,Science,
lattices,Mathematics,Science,
"""


def budgets(first: Month) -> str:
    """Budgets for three months from this one. At the simulated pace, some run out before that."""
    days = f"{first.first},{first.next.next.last}"
    return (
        "unit,project,user,amount,hours,resource,from,to\n"
        f"Engineering,,,115000,,,{days}\n"
        f"Robotics,,,55000,,,{days}\n"
        f"Science,,,13000,,,{days}\n"
        f",dictation,,,8000,gpu:h100,{days}\n"
        f",imaging,{USER},15000,,,{days}\n"
    )


def arrivals(start: datetime, first_number: int = 1, pace: float = 1) -> Iterator[Job]:
    """Jobs without end, in the order of their arrival. They come and go `pace` times as fast."""
    dice = random.Random(first_number)
    submitted, number = start, first_number
    while True:
        submitted += timedelta(minutes=dice.expovariate(pace / _MEAN_MINUTES_APART))
        is_quiet = submitted.weekday() >= 5 or submitted.hour not in _OFFICE_HOURS
        if pace == 1 and is_quiet and dice.random() < 0.5:
            continue
        [team] = dice.choices(TEAMS, [team.size for team in TEAMS])
        pool = dice.choice(team.pools)
        yield Job(
            id=f"job-{number}",
            name=dice.choice(team.job_names),
            user=f"{team.name}-{dice.randint(1, team.size)}",
            project=team.project,
            pool=pool,
            slots=dice.choice(_SIZES[pool.name]),
            duration=timedelta(hours=dice.uniform(0.3, 9) / pace),
            submitted=submitted,
            outcome="failed" if number % _ONE_FAILS_IN == 0 else "completed",
        )
        number += 1
