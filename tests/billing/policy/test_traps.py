"""Warnings about rates that bill what was not meant, and `usage --rates` beside the bills."""

from decimal import Decimal

import pytest

from accounting import InputError
from accounting.billing.files.organisation import read_organisation
from accounting.billing.files.rates import read_rate_table
from accounting.billing.traps import traps
from support.books import hold

COLUMNS = ("resource", "price", "pool", "source", "project", "unit", "label", "from", "weights")
ORG = "project,unit,from\nphys,Science/Physics,\nart,Arts,\nlate,Arts,2024-06-01\n"


def rate(resource, price, since="", **others):
    cells = {"resource": resource, "price": price, "from": since, **others}
    return ",".join(str(cells.get(column, "")) for column in COLUMNS)


@pytest.fixture
def warnings_of(tmp_path):
    def warnings_of(*rows):
        lines = [",".join(COLUMNS) + ",currency", *(f"{row},EUR" for row in rows)]
        (tmp_path / "rates.csv").write_text("\n".join(lines))
        (tmp_path / "org.csv").write_text(ORG)
        table = read_rate_table(str(tmp_path / "rates.csv"))
        return traps(table.rates, read_organisation(str(tmp_path / "org.csv")))

    return warnings_of


GPUS = [rate("gpu", 1), rate("gpu:a100", 2.5)]
SU = rate("su", 1, weights="max(cpu=1 memory=0.25) + gpu=10")


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        (
            [*GPUS, rate("gpu", 0, pool="free"), rate("cpu", 1, project="phys")],
            "For pool 'free', gpu costs 0, but gpu:a100 costs 2.5: any price of a model goes "
            "before one of gpu. To cover every model there, write gpu:* for gpu.",
        ),
        ([*GPUS, rate("gpu", 0.5, unit="Science")], "For unit 'Science', gpu costs 0.5, but"),
        ([rate("gpu:*", 2), rate("gpu", 0, label="qos=low")], "but gpu:* costs 2"),
        (
            [rate("gpu:a100", 2, "2024-05-01", source="k8s"), rate("gpu", 0, pool="free")],
            "For pool 'free' and source 'k8s' on 2024-05-01, gpu costs 0",
        ),
        (
            [rate("cpu", 1), rate("slots", 1), rate("billing", 1)],
            "For usage in general, cpu, slots and billing each have a price",
        ),
        (
            [rate("cpu", 1, pool="a"), rate("slots", 1, source="b")],
            "For pool 'a' and source 'b', cpu and slots",
        ),
        ([rate("cpu", 1, unit="Science"), rate("slots", 1, project="phys")], "cpu and slots"),
        ([rate("cpu", 1, unit="Science"), rate("slots", 1, unit="Physics")], "cpu and slots"),
        ([rate("cpu", 1, unit="Arts"), rate("slots", 1, project="late")], "on 2024-06-01"),
        ([SU, rate("billing", 1)], "billing and su each have a price"),
        ([SU, rate("memory", 1, pool="fat")], "For pool 'fat', memory and su each"),
        ([SU, rate("gpu:a100", 1)], "gpu:a100 and su each"),
        ([rate("su", 1, weights="gpu:t4=2"), rate("gpu", 1)], "gpu and su each"),
    ],
)
def test_a_trap_is_told_of_once(warnings_of, rows, warning):
    [told] = warnings_of(*rows)
    assert warning in told


@pytest.mark.parametrize(
    "rows",
    [
        [*GPUS, rate("cpu", 1), rate("gpu", 2, "2024-05-01")],
        [*GPUS, rate("gpu:*", 0, pool="free")],
        [*GPUS, rate("gpu", 0, pool="free"), rate("gpu:a100", 1, pool="free")],
        [rate("gpu", 1), rate("gpu:*", 2)],
        [rate("gpu:a100", 2, pool="a"), rate("gpu", 0, pool="b")],
        [rate("cpu", 1, source="slurm"), rate("slots", 1, source="prod")],
        [rate("cpu", 1, label="qos=low"), rate("slots", 1, label="qos=high")],
        [rate("cpu", 1, unit="Science"), rate("slots", 1, unit="Arts")],
        [rate("cpu", 1, unit="Science"), rate("slots", 1, project="art")],
        [rate("cpu", 1), rate("cpu", 0, "2024-05-01"), rate("billing", 1, "2024-05-01")],
        [rate("slots", 1), rate("slots", 0, source="slurm"), rate("cpu", 1, source="slurm")],
        [rate("su", "", weights="cpu=1 gpu=2"), rate("cpu", 1), rate("gpu", 1)],
        [rate("billing", 1, weights="cpu=1 gpu=0"), rate("gpu", 1)],
    ],
)
def test_rates_that_keep_out_of_each_others_way_get_no_warning(warnings_of, rows):
    assert warnings_of(*rows) == []


def test_it_is_said_when_there_are_too_many_rates_to_try(warnings_of):
    pools = [rate("gpu:*", 1, pool=f"pool{number}") for number in range(300)]
    found, cut_short = warnings_of(*GPUS, *pools, rate("gpu", 0, pool="free"))
    assert found.startswith("For pool 'free'")
    assert "too many rates to try them all" in cut_short


@pytest.mark.parametrize(("free", "cost", "is_noted"), [("gpu", "6", True), ("gpu:*", "1", False)])
def test_usage_takes_every_model_and_notes_the_trap(books, tmp_path, free, cost, is_noted):
    rec = books.start("12:00")
    gpus = {"gpu": 4, "gpu:a100": 2, "gpu:t4": 1}
    hold(rec, "a", "10:00", "10:00", "11:00", resource_pool="free", resources=gpus)
    hold(rec, "b", "10:00", "10:00", "11:00", resource_pool="main", resources={"gpu:t4": 1})
    rates = tmp_path / "rates.csv"
    rates.write_text(f"resource,pool,price\ngpu,,1\ngpu:a100,,2.5\n{free},free,0\n")
    used = books.ledger.usage(rates=rates)
    assert sum(row.cost or 0 for row in used) == Decimal(cost)
    assert any("write gpu:* for gpu" in note for note in used.notes) == is_noted
    assert not any("The rates name" in note for note in used.notes)
    assert "free" not in " ".join(books.ledger.usage(rates=rates, resource_pool="main").notes)


def test_usage_prices_a_resource_that_is_asked_for_by_its_alias(books, tmp_path):
    hold(books.start("12:00"), "a", "10:00", "10:00", "11:00", resources={"gpu:nvidia-a100": 2})
    (aliases := tmp_path / "a.csv").write_text("kind,alias,name\nresource,gpu:nvidia-a100,gpu:a100")
    (rates := tmp_path / "r.csv").write_text("resource,price\ngpu:a100,2.5\n")
    books.ledger.billing.load(aliases=aliases)
    [row] = books.ledger.usage(rates=rates, resource="gpu:nvidia-a100")
    assert (row.resource, row.cost) == ("gpu:a100", 5)


def test_usage_points_to_a_load_for_what_only_bills_go_by(books, cli, tmp_path):
    rates = tmp_path / "rates.csv"
    rates.write_text("resource,price,project\ncpu,1,phys\n")
    with pytest.raises(InputError, match=r"the column 'project'.*billing\.load"):
        books.ledger.report(rates=rates)
    refused = cli("usage", "--rates", rates, "--db", books.url)
    assert (refused.status, "accounting billing load --rates" in refused.messages) == (1, True)
