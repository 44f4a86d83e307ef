"""What an operator does to Airflow in `test_airflow.py`, through Airflow's own code.

It takes one action on each line of its input and answers `done`, since Airflow is slow to load.
"""

import sys

from airflow.cli.cli_parser import get_parser
from airflow.models.taskinstance import TaskInstance, clear_task_instances
from airflow.utils.session import create_session
from sqlalchemy import select


def act(action, *arguments):
    if action == "airflow":
        command = get_parser().parse_args(arguments)
        command.func(command)
        return
    with create_session() as session:
        [name] = arguments
        instance = session.scalars(select(TaskInstance).filter_by(task_id=name)).unique().one()
        if action == "clear":
            clear_task_instances([instance], session)
        else:
            instance.set_state(action, session=session)


for line in sys.stdin:
    act(*line.split())
    print("done", flush=True)
