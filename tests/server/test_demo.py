"""`scripts/demo --serve` serves a cluster that has a past, and keeps running."""

import re
import subprocess
import sys
from contextlib import ExitStack
from itertools import islice

import httpx

from support.books import ROOT, eventually


def test_the_demo_has_a_closed_month_and_live_jobs_for_each_kind_of_person():
    command = [sys.executable, ROOT / "scripts/demo_serve.py", "--no-browser"]
    with ExitStack() as stack:
        demo = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(demo.terminate)
        links = filter(
            None, (re.search(r"(http://\S+)\?token=(\S+)", line) for line in demo.stdout)
        )
        admin, manager, user = (
            stack.enter_context(client_for(*link.groups())) for link in islice(links, 3)
        )

        def users_seen_by(client):
            return {row["username"] for row in client.get("v1/usage?by=user").json()}

        assert users_seen_by(user) < users_seen_by(manager) < users_seen_by(admin)
        assert any(month["is_closed"] for month in admin.get("page/profile").json()["months"])

        def open_jobs():
            return {
                job["allocation_id"] for job in admin.get("v1/now?list=1").json()["allocations"]
            }

        at_first = open_jobs()
        assert eventually(lambda: open_jobs() - at_first)
    assert demo.returncode == 0


def client_for(url, token):
    headers = {"Authorization": f"Bearer {token}"}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=120)
