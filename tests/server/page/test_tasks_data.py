"""The routes that give the view Tasks its data."""

import pytest

from support.books import at, hold
from support.serving import served

RAY_TASK = "e0dc174c83599034ffffffffffffffffffffffff01000000"
ONE_SLOT = {"resource_pool": "gpu", "slots": 1}
MARKUP = [
    "<b>bold</b>",
    "[link](https://example.invalid)",
    "`code` ![image](x)",
    "a|b\\",
    "`*stars*` &amp; _lines_",
    "# heading",
]


@pytest.fixture
def admin(books):
    with served(books.ledger) as server:
        yield server.client(admin=True)


def text_of(content):
    """All the text in a text, an element, or a list of those."""
    if isinstance(content, str):
        return content
    if isinstance(content, dict):
        return text_of(content["children"])
    return "".join(map(text_of, content))


def elements_in(contents):
    for content in contents:
        if isinstance(content, dict):
            yield content
            yield from elements_in(content["children"])


def test_names_in_a_diagnosis_are_whole_and_add_no_elements(books, admin):
    rec = books.start("12:00")
    rec.capacity("gpu", slots=12, at=at("00:00"))
    names = [*MARKUP, *(f"plain-{number}" for number in range(6))]
    for minute, name in enumerate(names):
        hold(rec, name, f"09:{minute:02}", f"09:{minute:02}", username=name, **ONE_SLOT)
    hold(rec, "waits", "10:00", **ONE_SLOT)
    rec.heartbeat()

    diagnosis = admin.get("/page/why", params={"id": "waits"}).json()
    assert diagnosis["verdict"] == "pool-full"
    sections = {text_of(part["heading"]): part["blocks"] for part in diagnosis["evidence"]}
    table, remark = sections["Who held slots then"]
    _headings, *rows = (part for part in elements_in([table]) if part["tag"] == "tr")
    assert [[text_of(cell) for cell in row["children"][:2]] for row in rows] == [
        [name, name] for name in names[:10]
    ]
    tags = {part["tag"] for part in elements_in([table])}
    assert tags == {"table", "thead", "tbody", "tr", "th", "td", "code"}
    assert text_of(remark) == "And 2 more, which All facts as JSON shows."


def test_a_search_finds_the_task_of_a_ray_object(books, admin):
    rec = books.start("12:00")
    hold(rec, RAY_TASK, "10:00")
    hold(rec, "another", "10:00")
    found = admin.get("/page/search", params={"q": f" {RAY_TASK}02000000 "}).json()
    assert [attempt["allocation_id"] for attempt in found["attempts"]] == [RAY_TASK]


def test_a_first_attempt_that_has_its_tasks_id_gets_its_own_diagnosis(books, admin):
    rec = books.start("12:00")
    hold(rec, "job", "08:00", "08:20", "09:00")
    hold(rec, "job.retry", "10:00", "10:40", "11:00", task_id="job")
    moments = [
        admin.get("/page/why", params={"id": id}).json()["at"] for id in ("job", "job.retry")
    ]
    assert moments == [at("08:10").isoformat(), at("10:20").isoformat()]


def test_bad_questions_are_refused_with_their_reason(site):
    admin = site.server.client(admin=True)
    reasons = {
        "search?page=401": "page",
        "search?q=%00": "cannot store",
        "search?label=bare": "label",
        "task": "id",
        "timeline?id=fit&source=": "source",
        "why?id=fit&at=noon": "not a time",
        "why?id=fit&at=2025-01-01": "future",
    }
    for question, reason in reasons.items():
        reply = admin.get(f"/page/{question}")
        assert (reply.status_code, reason in reply.json()["detail"]) == (400, True), question
