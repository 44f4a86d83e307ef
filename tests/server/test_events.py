"""`POST /v1/events`: who may record, what the reply means, and what ends up in the ledger."""

import gzip
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accounting import Ledger
from support import oracle
from support.books import ROOT, at, ids, refuse
from support.serving import served
from support.wire import event, line
from support.wire_calls import as_line, in_utc
from support.workloads import troubled_runs, workloads

ADA = {"username": "ada", "resource_pool": "gpu", "slots": 2}
LINK_TOKEN = "an-administrator's-that-outlasts-a-reset"


@pytest.fixture
def site(books):
    books.set("2024-03-02 01:00")
    with served(books.ledger, admin_token=LINK_TOKEN) as site:
        yield site


def post(client, *lines):
    return client.post("/v1/events", content=b"".join(lines))


def as_array(lines):
    return b"[" + b",".join(lines) + b"]"


def as_gzipped_array(lines):
    return gzip.compress(as_array(lines))


def hour_of_use(id):
    return [
        line("queued", id=id, **ADA),
        line("allocated", id=id),
        line("released", "11:00", id=id),
    ]


def test_good_events_are_committed_and_each_bad_one_is_listed_by_its_place(books, site):
    master = site.client(record="prod")
    nameless = event("queued", id="c")
    del nameless["source"]
    bad = [line("queued", id="b", slots="2"), b"7\n", json.dumps(nameless).encode() + b"\n"]
    lines = [*bad[:2], *hour_of_use("a"), *bad[2:]]
    for body in (b"".join(lines), as_array(lines)):
        reply = post(master, body)
        assert (reply.status_code, reply.json()["recorded"]) == (200, 3)
        reasons = {found["line"]: found["reason"] for found in reply.json()["rejected"]}
        assert list(reasons) == [1, 2, 6]
        assert "slots" in reasons[1]
        assert "source is missing" in reasons[6]
        books.roll_up()
        assert (ids(books), books.total()) == ({"a"}, 7200)
    assert post(master).json() == {"recorded": 0, "rejected": []}


def test_only_a_token_for_the_source_or_an_administrators_records(books, site):
    lapsed = site.token(record="prod", expires=timedelta(hours=1))
    revoked = books.ledger.add_token("old", record="prod")
    books.ledger.revoke_token("old")
    books.set("2024-03-02 03:00")
    browser = site.client()
    browser.get("/", params={"token": site.token(admin=True)})
    assert browser.get("/v1/usage").status_code == 200
    for stranger in (browser, site.client("acct_x"), site.client(lapsed), site.client(revoked)):
        assert post(stranger, line("queued", id="a")).status_code == 401
    assert post(site.client(username="ada"), line("queued", id="a")).status_code == 403

    master = site.client(record="prod")
    for foreign in (line("queued", id="b", source="lab"), line("misspelt", source="lab")):
        reply = post(master, line("queued", id="a"), line("recover"), foreign)
        assert reply.status_code == 403
        assert 'line 3 names "lab"' in reply.json()["detail"]
    assert (ids(books), books.table("accounting_recorders")) == (set(), [])

    post(site.client(admin=True), line("queued", id="a"), line("queued", id="b", source="lab"))
    stored = books.sql("SELECT source, allocation_id FROM allocations ORDER BY 2")
    assert stored == [("prod", "a"), ("lab", "b")]


def test_a_token_cannot_speak_for_another_sources_master_by_working_out_its_id(books, site):
    post(site.client(record="prod"), line("allocated", id="a"), line("heartbeat", "11:00"))
    theirs = "SELECT * FROM accounting_recorders WHERE source = 'prod'"
    before = books.one(theirs)
    posing = {"source": "lab", "recorder": before.id}
    lines = [line(call, "20:00", **posing) for call in ("heartbeat", "recover")]
    assert post(site.client(record="lab"), *lines).status_code == 200
    assert books.one(theirs) == before


def test_a_heartbeat_under_the_name_of_another_sources_recorder_is_rejected(books, site):
    beats = [line("heartbeat", source=source, recorder="0" * 16) for source in ("prod", "lab")]
    receipt = post(site.client(admin=True), *beats).json()
    [rejected] = receipt["rejected"]
    assert (receipt["recorded"], rejected["line"]) == (1, 2)
    assert "Draw new ones for each source" in rejected["reason"]


def test_a_body_that_cannot_be_read_as_a_whole_stores_nothing(books, site):
    master = site.client(record="prod")
    lines = hour_of_use("a")
    whole = b"".join(lines)
    for body, encoding, status in (
        (as_array(lines)[:-1], "identity", 400),
        (gzip.compress(whole)[:-4], "identity", 400),
        (whole, "gzip", 400),
        (b"[" * 100_000, "identity", 400),
        (whole, "br", 415),
    ):
        reply = master.post("/v1/events", content=body, headers={"Content-Encoding": encoding})
        assert (reply.status_code, list(reply.json())) == (status, ["detail"])
    assert ids(books) == set()

    for kind in ("application/json", "application/x-www-form-urlencoded", "multipart/form-data"):
        headers = {"Content-Type": kind, "Content-Encoding": "GZIP"}
        reply = master.post("/v1/events", content=gzip.compress(whole), headers=headers)
        assert reply.json() == {"recorded": 3, "rejected": []}


def test_a_row_that_the_database_refuses_is_rejected_and_only_the_log_says_why(books, site, caplog):
    refuse(books, "b")
    reply = post(site.client(record="prod"), *(line("queued", id=id) for id in "abc"), b"x")
    assert reply.json()["recorded"] == 2
    assert [found["line"] for found in reply.json()["rejected"]] == [2, 4]
    assert ids(books) == {"a", "c"}
    for private in ("ban", "ledger.db" if books.is_sqlite else "127.0.0.1"):
        assert private in caplog.text
        assert private not in reply.text


@settings(max_examples=settings().max_examples // 4)
@given(data=st.data())
def test_a_history_sent_in_pieces_with_resends_equals_accounting_record(books, site, data):
    workload = data.draw(workloads())
    run = data.draw(troubled_runs(workload, crashes=True))
    lines = [as_line(call, in_utc).encode() + b"\n" for call in run.calls]
    books.reset(workload.zone)
    books.set(workload.now)
    books.ledger.record(lines)
    books.roll_up(workload.now)
    from_the_command = [books.records(), books.tables()]

    books.reset(workload.zone)
    client = site.client(LINK_TOKEN)
    cuts = data.draw(st.sets(st.integers(1, len(lines)), max_size=3))
    for first, end in pairwise(sorted({0, *cuts, len(lines)})):
        piece = lines[data.draw(st.integers(0, first)) : end]
        framed = data.draw(st.sampled_from([b"".join, as_array, as_gzipped_array]))
        assert post(client, framed(piece)).json() == {"recorded": len(piece), "rejected": []}
    books.roll_up(workload.now)
    assert [books.records(), books.tables()] == from_the_command
    assert books.tables() == oracle.tables(run.jobs, workload.zone, workload.now)


def test_two_servers_that_get_the_same_batch_at_once_count_it_once(books, site):
    lines = [sent for number in range(100) for sent in hour_of_use(f"job{number}")]
    lines += [
        line("allocated", id="lost", **ADA),
        line("heartbeat", "10:30"),
        line("recover", "12:00", started="12:00"),
    ]
    token = site.token(record="prod")
    with Ledger(books.url, clock=lambda: books.now) as ledger, served(ledger) as other:
        clients = [server.client(token) for server in (site, other) for _ in range(4)]
        with ThreadPoolExecutor(len(clients)) as pool:
            replies = list(pool.map(lambda client: post(client, *lines).json(), clients))
    assert replies == [{"recorded": len(lines), "rejected": []}] * len(clients)
    books.roll_up()
    assert books.total() == 100 * 7200 + 3600
    assert books.stats("lost")["ALLOCATED"] == (at("10:00"), at("10:30"), "lost")


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_manuals_curl_example_gives_the_reply_that_it_shows(books, site, tmp_path):
    manual = (ROOT / "docs/events.md").read_text()
    events = re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1]
    example = re.search(r"```sh\n(curl .*?)```\s+```text\n(.*?)\n```", manual, re.DOTALL)
    command, shown = example.groups()
    (tmp_path / "events.jsonl").write_text(events)
    books.set("2026-03-02 01:00")
    environment = {
        "TOKEN": site.token(record="prod"),
        "PATH": str(Path(shutil.which("curl")).parent),
    }
    command = command.replace("http://127.0.0.1:8700", site.url)
    printed = subprocess.check_output(command, shell=True, cwd=tmp_path, env=environment, text=True)
    assert printed == shown
    books.roll_up("2026-03-02 01:00")
    assert books.total("2026-03-01") == 7200
