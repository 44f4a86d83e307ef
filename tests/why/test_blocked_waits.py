"""Why a task waits that was blocked at first, or whose rivals were."""

import pytest

from accounting.model.eligibility import BLOCKERS
from support.books import at, hold


@pytest.fixture
def books(sqlite_books):
    return sqlite_books


@pytest.fixture
def rec(books):
    """The master of a pool of four slots. The task `me` asks for two at 08:00, and it is noon."""
    rec = books.start("12:00")
    rec.capacity("unknown", slots=4, at=at("00:00"))
    hold(rec, "me", "08:00", slots=2)
    return rec


def named(rivals):
    return [rival["allocation_id"] for rival in rivals]


def split(found):
    return [found.facts[f"{part}_seconds"] / 60 for part in ("waited", "blocked", "full", "room")]


def test_each_blocker_has_words_of_its_own_and_the_pool_is_not_blamed(books, rec):
    hold(rec, "hog", "07:00", "07:00", slots=4)
    facts = set()
    for blocker in BLOCKERS:
        hold(rec, blocker, "08:00", slots=2)
        rec.blocked(blocker, blocker)
        found = books.ledger.why(blocker)
        assert (found.verdict, found.facts["blocked_by"]) == ("blocked", blocker)
        assert split(found) == [240, 240, 0, 0]
        assert ("until further notice" in found.markdown, "hog" in found.markdown) == (True, False)
        facts.update(line for line in found.markdown.splitlines() if line.startswith("**Fact"))
    assert len(facts) == len(BLOCKERS)
    assert "it awaited a dependency" in books.ledger.why("dependency").markdown


def test_a_delay_that_goes_on_says_when_it_ends(books, rec):
    rec.blocked("me", "delay", until=at("18:00"))
    found = books.ledger.why("me")
    assert (found.verdict, found.facts["blocked_until"]) == ("blocked", at("18:00"))
    assert "It is eligible from 2024-03-01 18:00:00" in found.markdown


@pytest.mark.parametrize(
    ("until", "verdict", "minutes"),
    [("08:30", "pool-full", [180, 30, 130, 20]), ("10:30", "blocked", [180, 150, 10, 20])],
)
def test_the_pool_is_judged_only_once_the_request_is_eligible(books, rec, until, verdict, minutes):
    hold(rec, "hog", "07:00", "07:00", "10:40", slots=4)
    rec.blocked("me", "dependency", until=at(until))
    rec.allocated("me", at=at("11:00"))
    found = books.ledger.why("me")
    assert (found.verdict, split(found)) == (verdict, minutes)
    assert f"until 2024-03-01 {until}:00, it awaited a dependency" in found.markdown
    verdicts = [books.ledger.why("me", at=at(time)).verdict for time in ("08:10", until, "10:50")]
    assert verdicts == ["blocked", "pool-full", "room"]


def test_what_was_granted_while_it_was_blocked_did_not_overtake_it(books, rec):
    rec.blocked("me", "hold", until=at("10:00"))
    hold(rec, "meanwhile", "09:00", "09:00", slots=1)
    hold(rec, "queued meanwhile", "09:30", slots=1)
    hold(rec, "after", "10:30", "10:30", slots=1)
    facts = books.ledger.why("me").facts
    assert (named(facts["ahead"]), named(facts["overtakers"])) == (["queued meanwhile"], ["after"])


def test_a_rival_is_not_ahead_while_it_is_blocked(books, rec):
    hold(rec, "earlier", "07:00", slots=2)
    rec.blocked("earlier", "dependency", until=at("11:00"))
    verdicts = [books.ledger.why("me", at=at(time)).verdict for time in ("10:59", "11:00")]
    assert verdicts == ["room", "behind-others"]


def test_the_usual_wait_leaves_out_blocked_time(books, rec):
    hold(rec, "other", "01:00", "07:00", "07:30", slots=2)
    rec.eligible("other", at=at("06:59"))
    assert books.ledger.why("me").facts["usual"]["median_seconds"] == 60


def test_a_block_with_no_known_end_is_owned_up_to(books, rec):
    rec.blocked("me", "dependency")
    rec.allocated("me", at=at("11:00"))
    found = books.ledger.why("me")
    assert (found.verdict, split(found)) == ("room", [180, 0, 0, 180])
    assert "it awaited a dependency. The ledger does not know until when" in found.markdown


def test_a_wait_that_was_abandoned_while_blocked_is_none_of_the_clusters_doing(books, rec):
    rec.blocked("me", "dependency")
    rec.released("me", at=at("11:00"))
    found = books.ledger.why("me")
    assert (found.verdict, split(found)) == ("blocked", [180, 180, 0, 0])
    assert "None of its wait was the cluster's doing" in found.markdown
