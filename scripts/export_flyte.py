"""Prints a Flyte project's actions as JSON Lines, for `accounting import`.

Run it where the `flyte` SDK is installed and configured:

    python export_flyte.py PROJECT DOMAIN 2026-03-01T00:00Z > actions.jsonl
"""

import argparse
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib import import_module
from itertools import chain
from typing import Any

NO_LIMIT = 10**9  # Without a limit, the SDK stops at 100 runs and says nothing.


def actions(remote: Any, since: datetime) -> Iterator[dict[str, Any]]:
    """Each action of the runs that have changed since this time, or are still running."""
    # A long run may not have been updated lately.
    changed = remote.Run.listall(updated_at=remote.TimeFilter(after=since), limit=NO_LIMIT)
    running = remote.Run.listall(in_phase=("running",), limit=NO_LIMIT)
    for name in dict.fromkeys(run.name for run in chain(changed, running)):
        for action in remote.Action.listall(for_run_name=name):
            yield remote.ActionDetails.get_details(action.action_id).to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project")
    parser.add_argument("domain")
    parser.add_argument("since", type=datetime.fromisoformat, help="UTC, unless it has an offset")
    args = parser.parse_args()
    import_module("flyte").init_from_config(project=args.project, domain=args.domain)
    since = args.since if args.since.tzinfo else args.since.replace(tzinfo=UTC)
    for action in actions(import_module("flyte.remote"), since):
        print(json.dumps(action))


if __name__ == "__main__":
    main()
