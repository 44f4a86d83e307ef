"""`billing load`: what it shows, stores, refuses and warns of."""

import os
import re
import secrets
import shlex
from decimal import Decimal

import pytest
from sqlalchemy import event, make_url

from accounting import InputError, Ledger, LedgerError
from accounting.billing import loading
from accounting.cli.billing import load
from support.books import ROOT, at, engine_of
from support.office import RATES, Office

ORG = "project,unit,managers,from\nphys,Science/Physics,ada,\n"
ALIASES = "kind,alias,name\nuser,ada@uni.edu,ada\n"
BUDGETS = "project,amount,from,to\nphys,5000,2024-01-01,2024-12-31\n"
ALL_FOUR = {"rates": RATES, "org": ORG, "aliases": ALIASES, "budgets": BUDGETS}
DEARER = RATES.replace("1.00", "1.25")


@pytest.fixture
def office(books, tmp_path):
    return Office(books, tmp_path)


@pytest.fixture
def closed(office):
    """An office that has closed March, with ten GPU-hours of phys at 1.00."""
    office.load(rates=RATES, org=ORG)
    office.job("a", hours=10)
    office.close("2024-03")
    return office


def saved(folder, **texts):
    """Write each part's file, and return the arguments that name them in a command."""
    for part, text in texts.items():
        (folder / f"{part}.csv").write_text(text)
    return [f"--{part}={folder / f'{part}.csv'}" for part in texts]


def told(summary):
    return [(change.part, change.action, change.text) for change in summary.changes]


def test_a_load_says_in_words_what_it_adds_changes_and_removes(office):
    office.load(**ALL_FOUR)
    summary = office.load(
        rates="resource,price,factor,label,currency\ngpu,1.25,,,USD\ncpu,0.040\n,,2,qos=high\n",
        org="project,unit,managers,from\nphys,Science/Physics,bo;ada,\nphys,Arts,,2024-05-01\n",
        aliases="kind,alias,name\n",
        budgets=BUDGETS.replace("5000", "6000"),
    )
    year = "from 2024-01-01 to 2024-12-31"
    assert told(summary) == [
        ("rates", "changed", "price of gpu: 1.25 (was 1)"),
        ("rates", "added", "factor on everything for label 'qos=high': 2"),
        ("rates", "removed", "price of gpu:a100: 2.5"),
        ("org", "added", "project 'phys' from 2024-05-01: in 'Arts'"),
        ("org", "changed", "managers of 'Physics': ada, bo (was ada)"),
        ("aliases", "removed", "user 'ada@uni.edu': shown as 'ada'"),
        ("budgets", "changed", f"money for project 'phys' {year}: 6,000 (was 5,000)"),
    ]


def test_the_journal_has_who_loaded_which_files_and_an_unchanged_one_adds_nothing(office, tmp_path):
    office.load(**ALL_FOUR)
    header, *rows = RATES.replace("1.00", "1").splitlines(keepends=True)
    again = office.load(**ALL_FOUR | {"rates": "".join([header, *reversed(rows)])})
    assert (again.changes, again.entry) == ((), None)

    office.books.set("2024-04-05 09:30")
    saved(tmp_path, rates=DEARER)
    paths = {part: tmp_path / f"{part}.csv" for part in ALL_FOUR}
    entry = office.billing.load(**paths, actor="finance").entry
    assert office.billing.history()[1:] == (entry,)
    assert (entry.actor, entry.time, entry.reason) == ("finance", at("2024-04-05 09:30"), None)
    assert entry.subject == f"rates from {paths['rates']}"
    assert office.load(org=ORG, aliases=ALIASES, budgets=BUDGETS).changes == ()


def test_a_file_whose_name_is_no_text_is_journalled(office, tmp_path):
    path = tmp_path / os.fsdecode(b"pr\xe9s.csv")
    path.write_text(RATES)
    assert office.billing.load(rates=path).entry.subject.endswith("s.csv")


def test_a_fault_in_one_file_stores_none(office):
    with pytest.raises(InputError, match=r"budgets\.csv, line 2: .* in '€', and the rates are in"):
        office.load(**ALL_FOUR | {"budgets": BUDGETS.replace("5000", "€5000")})
    with pytest.raises(ValueError, match="say which files to load"):
        office.load()
    assert office.billing.history() == ()


def test_a_dry_run_writes_nothing_and_shows_what_it_would_restate(closed, tmp_path):
    saved(tmp_path, rates=DEARER)
    url = closed.books.url
    engine = engine_of(url)

    @event.listens_for(engine, "connect")
    def forbid_writing(connection, _record):
        if closed.books.is_sqlite:
            connection.execute("PRAGMA query_only = ON")
        else:
            connection.execute("SET default_transaction_read_only = on")
            connection.commit()

    with Ledger(engine, clock=lambda: closed.books.now) as reader:
        summary = reader.billing.load(rates=tmp_path / "rates.csv", dry_run=True)
        with pytest.raises(LedgerError, match=r"(?i)read.?only"):
            reader.billing.load(rates=tmp_path / "rates.csv", restate=True)
    engine.dispose()
    assert (summary.restated, summary.currency) == ({"2024-03": Decimal("2.50")}, "USD")
    assert (len(summary.changes), summary.entry) == (1, None)


def test_the_readers_role_can_make_a_dry_run_also_after_an_erasure(pg_books, tmp_path):
    office, prefix = Office(pg_books, tmp_path), f"t{secrets.token_hex(4)}"
    office.load(org=ORG)
    office.job("a")
    office.ledger.roles(prefix=prefix)
    pg_books.sql(f"ALTER ROLE {prefix}_reader PASSWORD 'of-a-test'")
    url = make_url(pg_books.url).set(username=f"{prefix}_reader", password="of-a-test")
    with Ledger(url.render_as_string(hide_password=False)) as reader:
        assert reader.billing.load(org=tmp_path / "org.csv", dry_run=True).warnings == ()
        office.ledger.erase("ada")
        [warning] = reader.billing.load(org=tmp_path / "org.csv", dry_run=True).warnings
    assert "cannot tell which names are erased" in warning


def test_a_closed_month_changes_only_with_restate(closed):
    with pytest.raises(LedgerError, match=r"2024-03 by \+2\.50 USD.*restate=True"):
        closed.load(rates=DEARER)
    assert len(closed.billing.history()) == 2
    assert closed.load(rates=DEARER, restate=True).entry.reason == "restates 2024-03 by +2.50 USD"
    assert closed.close("2024-04") == [
        ("correction", "2024-03", "gpu", -1000),
        ("correction", "2024-03", "gpu", 1250),
    ]


@pytest.mark.parametrize(
    "texts",
    [{"org": "project,unit\nphys,Arts\n"}, {"aliases": "kind,alias,name\nuser,ada,lovelace\n"}],
    ids=["org", "aliases"],
)
def test_moving_a_closed_line_to_another_payer_is_a_restatement_too(closed, texts):
    with pytest.raises(LedgerError, match="2024-03 in its lines, but not in its total"):
        closed.load(**texts)


def test_what_leaves_the_closed_lines_alone_needs_no_restate(closed):
    summary = closed.load(
        rates="resource,price,from\ngpu,1 USD,\ngpu,2,2024-04-01\ncpu,9,\n",
        org=ORG.replace("ada", "bo") + "phys,Arts,,2024-04-01\nbio,Science,,\n",
        aliases=ALIASES,
        budgets=BUDGETS,
    )
    assert (summary.restated, summary.entry.reason) == ({}, None)


def test_a_close_that_comes_between_the_check_and_the_write_is_noticed(office, monkeypatch):
    office.load(rates=RATES)
    office.job("a")
    check = loading._check_restating

    def close_after_checking(plan, request):
        check(plan, request)
        office.close("2024-03")

    monkeypatch.setattr(loading, "_check_restating", close_after_checking)
    with pytest.raises(LedgerError, match=r"2024-03 by \+0\.25 USD"):
        office.load(rates=DEARER)


@pytest.mark.parametrize("booking", ["close", "adjustment"])
def test_the_currency_can_change_only_until_something_is_booked(office, booking):
    office.load(rates=RATES.replace("USD", "EUR"), budgets=BUDGETS)
    office.job("a")
    assert "now count in USD, and no longer in EUR" in office.load(rates=RATES).warnings[0]
    if booking == "close":
        office.close("2024-03")
    else:
        office.billing.adjust(5, project="phys", reason="a fee")
    with pytest.raises(LedgerError, match="in JPY, and the books have amounts in USD"):
        office.load(rates=RATES.replace("USD", "JPY"), restate=True)


def test_an_old_file_does_not_bring_an_erased_name_back(office, tmp_path):
    office.job("a", username="lovelace")
    texts = {
        "rates": "resource,price,label\ngpu,€1\ngpu,€2,owner=lovelace\n",
        "org": ORG.replace("ada", "lovelace"),
        "aliases": "kind,alias,name\nuser,countess,lovelace\n",
        "budgets": BUDGETS.replace("project", "user").replace("phys", "lovelace"),
    }
    office.load(**texts)
    office.close("2024-03")
    pseudonym = office.ledger.erase(username="lovelace").pseudonym
    assert office.load(**texts).changes == ()

    (raised := tmp_path / "lovelace.csv").write_text(texts["budgets"].replace("5000", "6000"))
    summary = office.billing.load(budgets=raised, actor="lovelace")
    assert (pseudonym in summary.changes[0].text, summary.entry.actor) == (True, pseudonym)
    stored = [office.books.table(f"accounting_{name}") for name in ("policy", "journal")]
    assert "lovelace" not in repr([summary, stored])

    with pytest.raises(InputError, match=f"both '{pseudonym}' and the erased name"):
        office.load(aliases=f"kind,alias,name\nuser,lovelace,{pseudonym}\n")


def test_a_sound_policy_gets_no_warning(office):
    office.job("a", resources={"cpu": 1, "gpu:nvidia-a100": 1}, labels={"qos": "high"})
    office.job("b", project="physics", resource_pool="old", outcome="NODE_FAIL")
    rates = """\
resource,price,factor,weights,pool,source,unit,label,outcome
gpu:a100,€2
gpu:*,0,,,spot,prod,Science
,,2,,,,,qos=high,node_fail
su,,,cpu=1 slots=1
"""
    aliases = "resource,gpu:nvidia-a100,gpu:a100\nproject,physics,phys\npool,old,spot\n"
    texts = {"rates": rates, "aliases": ALIASES + aliases, "org": ORG + "new,Arts,,\n"}
    assert office.load(**texts, budgets=BUDGETS.replace("phys", "new")).warnings == ()


def test_names_that_can_match_nothing_are_warned_of(office):
    office.job("a", resources={"gpu:a100": 1})
    office.job("b", project="stray")
    office.job("c", project="late")
    summary = office.load(
        rates="resource,price,pool,unit\ngpu:*,€1,mian\ngpu:old,2\ngpus,1,,Sceince\n",
        org=ORG.replace("ada", "ada@uni.edu") + "late,Arts,,2024-03-11\n",
        aliases=ALIASES + "resource,gpu:old,gpu:a100\n",
    )
    assert summary.warnings == (
        "Aliases are applied first, so these names never match: the resource 'gpu:old' in the "
        "rates (write 'gpu:a100'), the user 'ada@uni.edu' in the organisation (write 'ada').",
        "The organisation lacks these units, so their rows never apply: 'Sceince' in the rates.",
        "These projects have usage on days when they are in no unit: 'late', 'stray'.",
        "No record has these yet, so check their spelling: the resource 'gpus', the pool 'mian'.",
    )


def test_an_outcome_that_a_rate_matches_is_not_warned_of_whatever_its_letters(office):
    office.job("a", outcome="ÉCHEC")
    rates = "resource,price,currency,outcome\ngpu,1,USD,Échec\n"
    assert office.load(rates=rates).warnings == ()


def test_a_name_that_is_an_alias_only_for_a_time_may_be_used_again(office):
    aliases = "kind,alias,name,to\nproject,phys,old-phys,2024-02-29\n"
    office.job("a")
    assert office.load(org=ORG, aliases=aliases).warnings == ()


def test_closed_usage_in_no_unit_is_not_warned_of_for_ever(office):
    office.load(rates="resource,price\ngpu,€1\n")
    office.job("a", project="gone")
    office.job("b", hours=24 * 22.5)
    office.close("2024-03")
    assert office.load(org="project,unit,from\nphys,Physics,2024-04-01\n").warnings == ()


def test_a_budget_of_money_without_rates_is_warned_of(office):
    [warning] = office.load(budgets=BUDGETS).warnings
    assert "until there are rates" in warning


def test_the_command_shows_a_long_list_in_part_and_hides_no_removal(office, cli, tmp_path):
    office.load(org="project,unit\nold,Arts\n")
    org = "project,unit\n" + "".join(f"p{number}\x1b,Arts\n" for number in range(25))
    done = cli("billing", "load", *saved(tmp_path, org=org), "--actor=bo", "--db", office.books.url)
    lines = done.output.splitlines()
    assert (done.status, len(lines), "\x1b" in done.output) == (0, 24, False)
    assert lines[0] == "org: 25 added, 1 removed"
    assert lines[-3:-1] == ["  added    5 more", "  removed  project 'old': in 'Arts'"]
    assert lines[-1].startswith("Entry 2, by bo at ")


def test_a_dry_run_ends_as_the_load_would(closed, cli, tmp_path):
    command = ["billing", "load", *saved(tmp_path, rates=DEARER), "--db", closed.books.url]
    tried = cli(*command, "--dry-run")
    assert (tried.status, "2024-03 by +2.50 USD" in tried.output) == (1, True)
    assert "Warning: No record has these yet" in tried.messages
    refused = cli(*command)
    assert (refused.status, "give --restate" in refused.messages) == (1, True)
    assert cli(*command, "--dry-run", "--restate").status == 0
    assert len(closed.billing.history()) == 2
    assert cli(*command, "--restate").status == 0
    assert "nothing was changed" in cli(*command).output


def test_the_examples_of_the_manual_and_the_command_load(books, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/policy.md").read_text()
    rates, units, org, aliases, budgets = re.findall(r"^```csv\n(.*?)^```", page, re.M | re.S)
    saved(tmp_path, rates=rates, corrected=units, org=org, aliases=aliases, budgets=budgets)
    [commands] = re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)
    for line in (commands + load.EXAMPLES).splitlines():
        done = cli(*shlex.split(line)[1:], "--db", books.url)
        assert (done.status, done.messages) == (0, ""), line
