"""The view Now in a browser, against what SQL says of the same moment."""

import json
from collections import Counter
from datetime import timedelta

import pytest

from support.books import at, eventually, hold
from support.live_page import (
    ADMIN,
    DESKTOP,
    HOSTILE,
    MANAGER,
    NOW,
    PHONE,
    USER,
    go_to,
    hidden_tab_script,
    opened_as,
    scrolls_sideways,
    seen_by,
    wait_until_drawn,
)
from support.page_tables import table_rows
from support.serving import served

GPU_POOL = "#/now?source=prod&pool=gpu"
REFRESH_MS = 10_000


def open_at(books, moment, pool):
    """The rows of `allocations` that are running in a pool at a moment, and those that wait."""
    running, pending = [], []
    for row in books.sql("SELECT * FROM allocations WHERE resource_pool = :pool", pool=pool):
        if row.request_time > moment or (row.end_time and row.end_time <= moment):
            continue
        if row.start_time and row.start_time <= moment:
            running.append(row)
        elif row.allocation_id != "gave-up":
            pending.append(row)
    return running, pending


def amount_of(resource, row):
    if resource == "slots":
        return row.slots
    resources = row.resources
    if isinstance(resources, str):
        resources = json.loads(resources)
    return resources.get(resource, 0)


def figures(page):
    """The headline figures, by their titles."""
    cards = page.locator("#now-figures > div").all_inner_texts()
    return {title: figure for title, figure, _remark in map(str.splitlines, cards)}


def chips(page):
    """What each chip says is running, by its name."""
    names = page.locator(".holders .holder bdi").all_text_contents()
    amounts = page.locator(".holders .holder b").all_text_contents()
    return dict(zip(names, map(float, amounts), strict=True))


def listed(page):
    return page.locator("#now-jobs a").all_text_contents()


@pytest.mark.parametrize(
    ("site", "who", "size"),
    [
        ("sqlite", USER, PHONE),
        ("sqlite", MANAGER, DESKTOP),
        ("sqlite", ADMIN, PHONE),
        ("postgresql", USER, DESKTOP),
        ("postgresql", MANAGER, PHONE),
        ("postgresql", ADMIN, DESKTOP),
    ],
    indirect=["site"],
)
def test_figures_bar_chips_and_jobs_agree_with_sql(site, look, who, size):
    page = look(who, size=size)
    assert page.locator(".pool h2 a").all_text_contents() == ["batch", "cpu", "gpu"]
    assert not scrolls_sideways(page)
    page.select_option("#now-place", label="gpu (prod)")
    wait_until_drawn(page)

    running, pending = open_at(site.books, NOW, "gpu")
    for resource, capacity in {"slots": 32, "gpu:a100": 16, "memory": 1536}.items():
        page.select_option("#now-need", resource)
        wait_until_drawn(page)
        held = sum(amount_of(resource, row) for row in running)
        assert figures(page) == {
            "Free": f"{capacity - held:g}",
            "Running": f"{held:g}",
            "Pending": f"{sum(amount_of(resource, row) for row in pending):g}",
            "Oldest wait": "3 h 30 min",
        }
        by_holder = Counter()
        for row in running:
            by_holder[row.username if seen_by(who, row) else "Others"] += amount_of(resource, row)
        assert chips(page) == +by_holder
        bar, *segments = page.locator(".running .stack, .running .stack > *").evaluate_all(
            "nodes => nodes.map(node => node.getBoundingClientRect().width)"
        )
        assert sorted(capacity * width / bar for width in segments) == pytest.approx(
            sorted((+by_holder).values()), rel=0.01
        )
        in_order = [
            *sorted(running, key=lambda row: row.start_time),
            *sorted(pending, key=lambda row: row.request_time),
        ]
        assert listed(page) == [
            row.allocation_id for row in in_order if seen_by(who, row) and amount_of(resource, row)
        ]
        assert not scrolls_sideways(page)
    assert (HOSTILE in page.inner_text("#now-view")) == (who == ADMIN)
    assert page.locator("#now-view img").count() == 0


def test_one_request_draws_all_and_a_chip_narrows_only_the_list(look):
    page = look(ADMIN, GPU_POOL)
    whole = figures(page), chips(page)
    asked = []
    page.on("request", lambda request: asked.append(request))

    page.locator("a.holder", has_text="bo").click()
    wait_until_drawn(page)
    assert len([request for request in asked if request.resource_type == "fetch"]) == 1
    assert [row[:3] for row in table_rows(page, "#now-jobs")] == [
        ["train-boprotein folding", "Running", "bo"],
        ["queued-bo", "Pending", "bo"],
    ]
    assert (figures(page), chips(page)) == whole

    page.click("#now-state-pending")
    wait_until_drawn(page)
    assert listed(page) == ["queued-bo"]
    page.click("#now-all-users")
    wait_until_drawn(page)
    assert listed(page) == ["queued-bo", "queued-ada"]
    page.go_back()
    page.reload()
    wait_until_drawn(page)
    assert listed(page) == ["queued-bo"]
    assert page.get_attribute("#now-jobs a", "href") == "#/tasks?id=queued-bo&source=prod"


def test_the_pages_of_the_list_have_every_job_once(site, look):
    running, _pending = open_at(site.books, NOW, "cpu")
    page = look(ADMIN, "#/now?source=prod&pool=cpu")
    first_page = listed(page)
    page.click("#now-pager-next")
    wait_until_drawn(page)
    assert sorted(first_page + listed(page)) == sorted(row.allocation_id for row in running)
    assert page.inner_text("#now-pager span") == "26 to 31 of 31"

    go_to(page, "#/now?source=prod&pool=cpu&page=9")
    assert page.url.endswith("page=2")


def test_a_past_moment_is_typed_in_the_ledgers_zone(site, look):
    page = look(ADMIN, "#/now?source=prod&pool=cpu", timezone_id="Asia/Tokyo")
    page.fill("#now-at", "2024-03-20T10:10:30")
    page.click("#now-go")
    wait_until_drawn(page)
    moment = at("2024-03-20 14:10:30")
    for step in ("#now-later", "#now-live"):
        running, pending = open_at(site.books, moment, "cpu")
        assert figures(page)["Running"] == f"{sum(row.slots for row in running):g}"
        assert figures(page)["Pending"] == f"{sum(row.slots for row in pending):g}"
        assert f"At {moment - timedelta(hours=4):%F %T}" in page.inner_text("#now-status")
        page.click(step)
        wait_until_drawn(page)
        moment += timedelta(hours=1)
    assert page.inner_text("#now-status .pill") == "Live"
    assert page.input_value("#now-at") == "2024-04-10T12:00"


def test_a_future_moment_is_refused_and_leaves_no_old_figures(look):
    page = look(USER, GPU_POOL, refusals=[400])
    go_to(page, f"{GPU_POOL}&at=2031-01-01")
    assert page.inner_text("#page-problem-text") == "That moment is in the future"
    assert page.is_hidden("#now-results")
    page.click("#now-live")
    wait_until_drawn(page)
    assert page.is_hidden("#page-problem")
    assert figures(page)["Running"] == "18"


def test_unknown_capacity_and_silent_jobs_are_not_shown_as_free(look):
    page = look(USER, "#/now?source=lab&pool=batch")
    assert figures(page) == {
        "Free": "Unknown",
        "Running": "6",
        "Pending": "0",
        "Oldest wait": "None",
        "Silent": "6",
    }
    assert [row[:2] for row in table_rows(page, "#now-jobs")] == [["lost", "Silent"]]

    go_to(page, "#/now?source=lab&pool=batch&resource=gpu")
    assert "Any GPU: none is offered" in page.inner_text("#now-pools")
    go_to(page, "#/now?pool=nowhere")
    assert "This pool has no job" in page.inner_text("#now-pools")


def test_it_refreshes_itself_only_while_live_and_visible_and_says_when_stale(chromium, small_site):
    recorder = small_site.books.start("10:00")
    recorder.capacity("main", slots=10, at=at("00:00"))
    with opened_as(chromium, small_site, ADMIN, "#/now?at=2000-01-01", refusals=[0]) as page:
        assert "Nothing is running or pending" in page.inner_text("#now-pools")
        page.clock.install()
        page.clock.pause_at("2100-01-01")
        page.evaluate(
            """() => {
              const fetchAsUsual = fetch;
              window.asked = 0;
              window.fetch = (address, options) => {
                if (address.startsWith("page/now")) asked += 1;
                return fetchAsUsual(address, options);
              };
            }"""
        )

        def requests_in_one_interval():
            before = page.evaluate("asked")
            page.clock.run_for(REFRESH_MS)
            return page.evaluate("asked") - before

        page.evaluate(hidden_tab_script(False))
        hold(recorder, "first", "09:00", "09:00", username="ada", resource_pool="main", slots=3)
        go_to(page, "#/now")
        page.fill("#now-at", "2024-02-02T02:02")
        page.focus("a.holder")
        hold(recorder, "second", "09:30", "09:30", username="bo", resource_pool="main", slots=5)
        assert requests_in_one_interval() == 1
        page.wait_for_selector("#now-jobs >> text=second")
        assert figures(page)["Free"] == "2"
        assert page.locator("a.holder:focus bdi").text_content() == "ada"
        assert page.input_value("#now-at") == "2024-02-02T02:02"

        page.context.set_offline(True)
        page.clock.run_for(REFRESH_MS)
        page.wait_for_selector("#now-status >> text=Stale")
        assert "Not updated since 2024-03-01 10:00:00" in page.inner_text("#now-status")
        assert figures(page)["Free"] == "2"
        page.context.set_offline(False)

        page.evaluate(hidden_tab_script(True))
        assert requests_in_one_interval() == 0
        page.evaluate(hidden_tab_script(False))
        page.wait_for_selector("#now-status >> text=Live")

        go_to(page, "#/now?at=2024-03-01T09:15")
        assert requests_in_one_interval() == 0
        assert figures(page)["Free"] == "7"


def test_an_old_log_leads_from_its_empty_present_to_its_last_day(chromium, small_site):
    recorder = small_site.books.start("2024-06-01 10:00")
    hold(recorder, "old", "2024-03-01 22:00", "2024-03-01 22:00", "2024-03-02 03:00", slots=2)
    with opened_as(chromium, small_site, ADMIN) as page:
        assert "records end on 2024-03-02" in page.inner_text("#now-old-ledger")
        page.click("#now-old-ledger a")
        page.wait_for_selector("#now-jobs >> text=old")
        assert page.is_hidden("#now-old-ledger")


def test_the_small_users_of_a_crowded_pool_get_their_chips_on_request(chromium, small_site):
    recorder = small_site.books.start("10:00")
    slots_by_user = {f"user-{slots}": slots for slots in range(1, 21)}
    for name, slots in slots_by_user.items():
        hold(recorder, name, "09:00", "09:00", username=name, resource_pool="p" * 99, slots=slots)
    with opened_as(chromium, small_site, ADMIN, size=PHONE) as page:
        assert chips(page) == {name: slots for name, slots in slots_by_user.items() if slots > 5}
        page.click("text=5 more")
        wait_until_drawn(page)
        assert chips(page) == slots_by_user
        assert not scrolls_sideways(page)


def test_a_whole_source_gets_all_its_chips_on_request_too(chromium, small_site, tmp_path):
    jobs = (f"{user} 0 0 60 1 -1 -1 1 60 -1 1 {user} 1 1 1 1 -1 -1\n" for user in range(1, 10))
    log = tmp_path / "log.swf"
    log.write_text("".join(["; UnixStartTime: 1000000000\n; MaxProcs: 10\n", *jobs]))
    small_site.books.ledger.import_file(log, format="swf")
    with opened_as(chromium, small_site, ADMIN, "#/now?at=2001-09-09T01:47:00Z") as page:
        whole_source = page.locator(".pool", has_text="All pools")
        whole_source.get_by_text("3 more").click()
        eventually(lambda: whole_source.locator("a.holder").count() == 9)


def pools_of(books, query, **scope):
    """The standings that the view is sent, by pool."""
    with served(books.ledger) as server:
        reply = server.client(**scope).get("/page/now", params=query).raise_for_status()
    return {pool["demand"]["resource_pool"]: pool for pool in reply.json()["pools"]}


@pytest.mark.parametrize(("of_any_model", "free"), [(1, 4), (5, 1)])
def test_jobs_that_name_no_model_make_a_models_room_a_bound(books, of_any_model, free):
    recorder = books.start("10:00")
    recorder.capacity("main", slots=6, resources={"gpu:a100": 4, "gpu:t4": 2}, at=at("00:00"))
    hold(recorder, "any", "09:00", "09:00", resource_pool="main", resources={"gpu": of_any_model})
    room = pools_of(books, {"resource": "gpu:a100"}, admin=True)["main"]["room"]
    assert (room["free"], room["is_at_most"]) == (free, True)


def test_a_job_that_names_no_model_is_listed_under_its_pools_only_model(books):
    recorder = books.start("10:00")
    for pool, offered in {"one": {"gpu:t4": 2}, "two": {"gpu:t4": 2, "gpu:a100": 2}}.items():
        recorder.capacity(pool, slots=4, resources=offered, at=at("00:00"))
        hold(recorder, f"in-{pool}", "09:00", "09:00", resource_pool=pool, resources={"gpu": 1})
    with served(books.ledger) as server:
        reply = server.client(admin=True).get("/page/now?resource=GPU:T4").json()
    assert [job["allocation_id"] for job in reply["jobs"]] == ["in-one"]
    assert [pool["demand"]["running"] for pool in reply["pools"]] == [1, 0]


def test_a_pool_has_no_more_free_than_its_source_whose_parts_span_the_pools(books, bring):
    # Only a file can give the capacity of a whole source.
    log = "; UnixStartTime: 1000000000\n; MaxProcs: 1\n1 0 0 60 1 -1 -1 1 60 -1 1 1 1 1 1 1 -1 -1\n"
    bring(log, format="swf", source="default")
    recorder = books.start("10:00")
    recorder.capacity("short", slots=1, at=at("00:00"))
    hold(recorder, "a", "09:00", "09:00", username="ada", resource_pool="short", slots=0.1)
    hold(recorder, "b", "09:00", "09:00", username="ada", resource_pool="long", slots=0.2)
    hold(recorder, "c", "09:00", "09:00", username="bo", resource_pool="long", slots=0.4)

    pools = pools_of(books, {}, username="ada")
    assert pools["short"]["room"]["free"] == pytest.approx(0.3)
    assert pools["long"]["room"]["free"] is None
    assert pools["long"]["source_room"]["free"] == pytest.approx(0.3)
    parts = {part["username"]: part["running"] for part in pools[None]["parts"]}
    assert parts == pytest.approx({"ada": 0.3, None: 0.4})
    # As floats, these amounts do not add up to their total. The difference is nobody's.
    whole = pools_of(books, {}, admin=True)[None]
    assert [part["username"] for part in whole["parts"]] == ["bo", "ada"]
