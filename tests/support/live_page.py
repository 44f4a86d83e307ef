"""A served ledger with something for every view of the live page, and a browser to look at it.

The ledger is in New York's zone, and its clock stands at `NOW`, 10 April 2024. March is closed, and
April is a draft with a refund and an adjustment. The source is `prod`, but for the pool `batch`.

    Unit                 Manager   Projects      Users
    Science              dean
      Physics            marie     phys, astro   ada, cy
      Biology                      bio           bo
    Arts                           film          di, and `HOSTILE`
    In no unit                                   ed

    Pool                 Capacity                              Open at `NOW`
    gpu                  32 slots, 16 A100s, 8 H100s, ...      `train-*` run, and `queued-*` wait
    cpu                  128 slots, 128 cores, 512 GiB         ada's 30 `sweep-*`, and `align`
    batch (of `lab`)     unknown                               `scan` runs, and `lost` is silent

Finished jobs are `job-0` to `job-59`, ada's 30 `shard-*` under `fit`, and her task `fit`, whose
attempt `fit.1` failed before `fit.2` completed. bo's `gave-up` was never granted.
"""

import json
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import parse_qsl

import browser
from support.books import Books, at, hold
from support.office import Office
from support.serving import Served, served

ZONE = "America/New_York"
NOW = at("2024-04-10 16:00")
HOSTILE = "<img src=x onerror=alert(1)>&amp;%{x}"

DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 390, "height": 844}

ADMIN = "admin"  # Any other name that is given to `opened_as` is a user's.
USER = "ada"
MANAGER = "marie"
# What each of them may see, as a condition in SQL.
VISIBLE = {USER: "username = 'ada'", MANAGER: "project IN ('phys', 'astro')", ADMIN: "1 = 1"}

RATES = "resource,price,currency\ncpu,0.04,USD\ngpu,1.00,\ngpu:a100,2.50,\ngpu:h100,4.25,\n"
ORG = """\
unit,parent,project,manager,from
Arts,,film,,
Science,,,dean,
Biology,Science,bio,,
Physics,Science,phys,marie,
Physics,,astro,,
"""
BUDGETS = """\
unit,project,user,amount,hours,resource,from,to
Science,,,20000,,,2024-01-01,2024-12-31
Physics,,,2500,,,2024-03-01,2024-06-30
,bio,,100,,,2024-03-01,2024-04-30
,,ada,,900,gpu:a100,2024-01-01,2024-12-31
Arts,,,3000,,,2024-01-01,2024-03-31
"""
OWNERS = {
    "ada": {"username": "ada", "project": "phys"},
    "bo": {"username": "bo", "project": "bio"},
    "cy": {"username": "cy", "project": "astro"},
    "di": {"username": "di", "project": "film"},
    "ed": {"username": "ed", "project": None},
    HOSTILE: {"username": HOSTILE, "project": "film"},
}


class LiveSite(NamedTuple):
    """The ledger, to ask in SQL, and its server."""

    books: Books
    server: Served

    def token_of(self, who):
        if who == ADMIN:
            return self.server.token(admin=True)
        return self.server.token(username=who)


@contextmanager
def live_site(books, folder, **options):
    """Fill an empty ledger and serve it. The options are those of `asgi_app`."""
    fill(books, folder)
    with served(books.ledger, **options) as server:
        yield LiveSite(books, server)


@contextmanager
def opened_as(chromium, site, who, address="#/now", *, size=DESKTOP, refusals=(), **options):
    """The page at an address, signed in as someone, once it is drawn or has failed.

    With `None` for `who`, nobody is signed in. An error on the console or a request to another
    host raises, and so does a reply that is an error, unless its status is among `refusals`.
    The page takes its tab for hidden, so that no refresh replaces what a test is reading.
    """
    link = "" if who is None else f"?token={site.token_of(who)}"
    url = site.server.url.rstrip("/")
    with browser.watched(chromium, url, refusals, viewport=size, **options) as page:
        page.add_init_script(hidden_tab_script(True))
        page.goto(f"{url}/{link}{address}")
        wait_until_drawn(page)
        yield page


def hidden_tab_script(is_hidden):
    """A script that tells the page that its tab is now hidden, or visible."""
    value = json.dumps(is_hidden)
    return f"""
        Object.defineProperty(document, "hidden", {{ value: {value}, configurable: true }});
        document.dispatchEvent(new Event("visibilitychange"));
    """


def wait_until_drawn(page):
    """Wait until the view at the page's address is drawn, or has failed. Charts may come later."""
    page.wait_for_selector("body[data-ready], body[data-failed]", state="attached")


def go_to(page, address):
    """Follow a link to an address such as `#/money`, and wait until it is drawn."""
    page.evaluate("address => { location.hash = address; }", address)
    wait_until_drawn(page)


def parameters(address):
    """The parameters in an address of the page. None may be repeated."""
    return dict(parse_qsl(address.partition("?")[-1]))


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def seen_by(who, row):
    """Whether `ADMIN`, `MANAGER` or a user may see a row that has a `username` and a `project`."""
    if who == MANAGER:
        return row.project in ("phys", "astro")
    return who in (ADMIN, row.username)


def fill(books, folder):
    """Record all that this module's docstring describes."""
    books.reset(ZONE)
    office = Office(books, folder)
    office.load(rates=RATES, org=ORG, budgets=BUDGETS)
    recorder, since = office.recorder, at("2024-03-01 05:00")
    of_gpu_pool = {"gpu:a100": 16, "gpu:h100": 8, "cpu": 192, "memory": 1536}
    recorder.capacity("gpu", slots=32, resources=of_gpu_pool, at=since)
    recorder.capacity("cpu", slots=128, resources={"cpu": 128, "memory": 512}, at=since)
    books.set("2024-04-09 00:00")
    _record_finished_jobs(recorder)
    office.close("2024-03", actor="finance")
    office.billing.refund(["job-0"], reason="the disk was full")
    office.billing.adjust("-12.50", unit="Science", reason="a grant for teaching")
    _record_open_jobs(books, recorder)
    books.ledger.aggregate_day()


def _on_gpus(count, model="a100"):
    resources = {f"gpu:{model}": count, "cpu": 4 * count, "memory": 32 * count}
    return {"resource_pool": "gpu", "slots": count, "resources": resources}


def _on_cores(count):
    resources = {"cpu": count, "memory": 4 * count}
    return {"resource_pool": "cpu", "slots": count, "resources": resources}


def _record_finished_jobs(recorder):
    owners = list(OWNERS.values())
    for number in range(60):
        needs = _on_cores(8 + number % 7 * 4)
        if number % 5 < 3:
            needs = _on_gpus(1 + number % 4, "h100" if number % 5 == 2 else "a100")
        id, request = f"job-{number}", at("2024-03-02 09:00") + timedelta(hours=15 * number)
        start = request + timedelta(minutes=number % 9 * 10)
        recorder.queued(id, at=request, **owners[number % len(owners)], **needs)
        recorder.allocated(id, at=start)
        recorder.released(id, at=start + timedelta(hours=3 + number % 11), outcome="completed")

    fit = {"task_id": "fit", "name": "fit the model", **OWNERS["ada"], **_on_gpus(4)}
    hold(recorder, "fit.1", "2024-03-20 10:00", "2024-03-20 10:30", **fit)
    recorder.released("fit.1", at=at("2024-03-20 12:00"), outcome="failed")
    hold(recorder, "fit.2", "2024-03-20 12:05", "2024-03-20 13:00", **fit)
    recorder.released("fit.2", at=at("2024-03-20 21:00"), outcome="completed")
    shard = {"name": "shard", "parent_id": "fit", **OWNERS["ada"], **_on_cores(2)}
    for number in range(30):
        times = ["2024-03-20 14:00", f"2024-03-20 14:{number:02}", "2024-03-20 17:00"]
        hold(recorder, f"shard-{number}", *times, **shard)
    gave_up = {**OWNERS["bo"], **_on_gpus(16)}
    hold(recorder, "gave-up", "2024-03-25 10:00", None, "2024-03-25 12:00", **gave_up)


def _record_open_jobs(books, recorder):
    in_batch = {"resource_pool": "batch", "resources": {"cpu": 6}, "slots": 6}
    vanished = books.start("2024-04-09 01:00", "lab")
    hold(vanished, "lost", "2024-04-09 00:30", "2024-04-09 00:30", **OWNERS["ada"], **in_batch)
    vanished.heartbeat()

    def running(id, owner, since, needs, by=recorder, **more):
        hold(by, id, f"2024-04-{since}", f"2024-04-{since}", **OWNERS[owner], **needs, **more)

    books.set(NOW)
    running("train-ada", "ada", "09 20:00", _on_gpus(6), name="resnet fine-tune")
    running("train-bo", "bo", "10 02:00", _on_gpus(4), name="protein folding")
    running("train-cy", "cy", "10 09:00", _on_gpus(3), name="sky survey")
    running("train-di", "di", "10 11:00", _on_gpus(4, "h100"), name="render")
    running("train-odd", HOSTILE, "10 15:00", _on_gpus(1, "h100"), name=HOSTILE)
    hold(recorder, "queued-bo", "2024-04-10 12:30", **OWNERS["bo"], **_on_gpus(8))
    hold(recorder, "queued-ada", "2024-04-10 15:15", **OWNERS["ada"], **_on_gpus(4))
    for number in range(30):
        running(f"sweep-{number}", "ada", f"10 14:{number:02}", _on_cores(2), name="sweep")
    running("align", "ed", "10 08:00", _on_cores(32))
    recorder.heartbeat()
    lab = books.ledger.recorder(source="lab")
    running("scan", "cy", "10 13:00", in_batch, by=lab)
    lab.heartbeat()
