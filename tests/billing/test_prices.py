"""Which price, factors and weights a close applies."""

from decimal import Decimal

import pytest

from support.office import Office

COLUMNS = ("resource", "price", "factor", "weights", "pool", "project", "unit", "label", "outcome")
ORG = "project,unit,parent\nphys,Physics,Science\n"
HELD = {"cpu": 8, "memory": 64, "gpu": 3, "gpu:a100": 2}


def rates_file(rows):
    lines = [",".join(str(row.get(column, "")) for column in COLUMNS) + ",USD" for row in rows]
    return "\n".join([",".join(COLUMNS) + ",currency", *lines])


def rate(resource, price="", **more):
    return {"resource": resource, "price": price, **more}


# The rates, and the hours and price of each line for an hour of `HELD`.
CASES = {
    "a model is taken out of its parent": (
        [rate("gpu", 1), rate("gpu:a100", 5)],
        {"gpu": (1, 1), "gpu:a100": (2, 5)},
    ),
    "a general model rate beats a pool's rate for the parent": (
        [rate("gpu:a100", 5), rate("gpu", 0, pool="main")],
        {"gpu": (1, 0), "gpu:a100": (2, 5)},
    ),
    "a pool's rate for every model beats a general model rate": (
        [rate("gpu", 1), rate("gpu:a100", 5), rate("gpu:*", 0, pool="main")],
        {"gpu": (1, 0), "gpu:a100": (2, 0)},
    ),
    "a named model beats every model": (
        [rate("gpu:*", 1), rate("gpu:a100", 5)],
        {"gpu": (1, 1), "gpu:a100": (2, 5)},
    ),
    "the nearer unit wins": (
        [
            rate("cpu", 1, pool="main"),
            rate("cpu", 2, unit="Physics"),
            rate("cpu", 3, unit="Science"),
        ],
        {"cpu": (8, 2)},
    ),
    "a project beats its unit and a label": (
        [
            rate("cpu", 1, label="qos=high"),
            rate("cpu", 2, unit="Physics"),
            rate("cpu", 3, project="phys"),
        ],
        {"cpu": (8, 3)},
    ),
    "an outcome beats a project": (
        [rate("cpu", 1, project="phys"), rate("cpu", 2, outcome="COMPLETED")],
        {"cpu": (8, 2)},
    ),
    "the factors that apply multiply": (
        [
            rate("cpu", "0.04"),
            rate("", factor=2, label="qos=high"),
            rate("", factor=9, label="qos=low"),
            rate("cpu", factor="0.75", unit="Science"),
            rate("gpu", factor=7),
        ],
        {"cpu": (8, "0.06")},
    ),
    "a factor sets a model apart from its parent": (
        [rate("gpu", 2), rate("gpu:a100", factor=3)],
        {"gpu": (1, 2), "gpu:a100": (2, 6)},
    ),
    "weights are summed": (
        [rate("su", 1, weights="cpu=1 memory=0.25 gpu=0.5")],
        {"su": ("25.5", 1)},
    ),
    "a pool takes the largest weight, and adds its GPUs": (
        [
            rate("su", 1, weights="cpu=1"),
            rate("su", weights="max(cpu=1 memory=0.25) + gpu=10", pool="main"),
        ],
        {"su": (46, 1)},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_line_has_the_price_that_the_rules_give(books, tmp_path, case):
    rates, expected = CASES[case]
    office = Office(books, tmp_path)
    office.load(rates=rates_file(rates), org=ORG)
    office.job("a", resources=HELD, labels={"qos": "high"})
    office.finish("2024-03")
    lines = office.billing.close("2024-03").charges
    assert {line.resource: (line.hours, line.unit_price) for line in lines} == {
        resource: (Decimal(hours), Decimal(price)) for resource, (hours, price) in expected.items()
    }


def test_a_move_inside_a_month_shares_out_a_line_that_is_rounded_once(books, tmp_path):
    office = Office(books, tmp_path)
    office.load(
        rates=rates_file([rate("gpu", 1)]), org="project,unit,from\nphys,Z,\nphys,A,2024-03-15\n"
    )
    office.job("before", "2024-03-10 00:00", hours=50 / 60)
    office.job("after", "2024-03-20 00:00", hours=50 / 60)
    office.close("2024-03")
    assert dict(books.sql("SELECT unit, amount_minor FROM charges")) == {"Z": 83, "A": 84}


def test_aliases_bring_two_spellings_onto_one_line(books, tmp_path):
    office = Office(books, tmp_path)
    office.load(
        rates=rates_file([rate("gpu:a100", 1)]),
        aliases="kind,alias,name\nuser,ada@uni.edu,ada\nresource,gpu:nvidia-a100,gpu:a100\n",
    )
    office.job("a", hours=50 / 60, resources={"gpu:a100": 1})
    office.job("b", hours=50 / 60, resources={"gpu:nvidia-a100": 1}, username="ada@uni.edu")
    office.close("2024-03")
    assert books.one("SELECT username, resource, amount_minor FROM charges") == (
        "ada",
        "gpu:a100",
        167,
    )
    assert len(office.billing.explain("2024-03", 1).shares) == 2
