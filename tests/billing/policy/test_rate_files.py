"""Reading rates, and what all four files of the policy have in common."""

import gzip
from datetime import date
from decimal import Decimal, localcontext

import pytest

from accounting import InputError
from accounting.billing.files.rates import read_prices, read_rate_table
from accounting.model.policy import Currency, Rate, Weights


@pytest.fixture
def read(tmp_path):
    def read(content, reader=read_rate_table):
        path = tmp_path / "rates.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return reader(str(path))

    return read


def decimals(**weights):
    return {name: Decimal(weight) for name, weight in weights.items()}


CLEAN = """\
resource,pool,project,unit,label,outcome,from,price,factor,weights,currency
cpu,,,,,,,0.04,,,EUR
GPU:A100,Spot,Génome,,,,2024-03-13,1250.5,,,
,,,Science/Physics,qos = high,NODE_FAIL,,,0.5,,
su,,,,,,,,,cpu=1 memory=0.25,
"""
HEAD, *ROWS = CLEAN.splitlines(keepends=True)
SAVED_AS = {
    "plain": CLEAN,
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Latin-1 and CRLF": CLEAN.replace("\n", "\r\n").encode("latin-1"),
    "gzip and BOM": gzip.compress(CLEAN.encode("utf-8-sig")),
    "German": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1250", "1.250")
    .replace("2024-03-13", "13.03.2024"),
    "formatted cells": CLEAN.replace("1250.5", '"€1,250.50"').replace(",0.5,", ",50%,"),
    "a title, comments and empty rows": f"Rates,,\n\n{HEAD},,,\n# old\n" + "\n".join(ROWS),
    "joined files": HEAD + ROWS[0] + CLEAN,
    "other case, and notes": HEAD.title().replace("\n", ",Notes,\n")
    + "".join(ROWS).replace("\n", ',"a,\nb",\n'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(read, form):
    with localcontext(prec=2):
        table = read(SAVED_AS[form])
    day = date(2024, 3, 13)
    assert table.currency == Currency("EUR", 2)
    assert table.rates == (
        Rate("cpu", price=Decimal("0.04")),
        Rate("gpu:a100", pool="Spot", project="Génome", since=day, price=Decimal("1250.5")),
        Rate(unit="Physics", label="qos=high", outcome="node_fail", factor=Decimal("0.5")),
        Rate("su", weights=Weights(summed=decimals(cpu="1", memory="0.25"))),
    )


@pytest.mark.parametrize(
    ("written", "summed", "largest"),
    [
        ("cpu=1, memory=0.25 + gpu = 10", decimals(cpu="1", memory="0.25", gpu="10"), {}),
        ("MAX(cpu=1,memory=0.25)", {}, decimals(cpu="1", memory="0.25")),
        ("max(cpu=1 node=4) + gpu:*=10", decimals(gpu="10"), decimals(cpu="1", node="4")),
        ("gpu=10 + max (cpu=1)", decimals(gpu="10"), decimals(cpu="1")),
        ("CPU=1.0,Mem=0.25G,GRES/gpu=2", decimals(cpu="1", memory="0.25", gpu="2"), {}),
        ('TRESBillingWeights=""Mem=.25""', decimals(memory="256"), {}),  # Slurm's is for a MiB.
        ("mem=2T", decimals(memory="0.001953125"), {}),
        ("GRES/gpu:A100=3,license/cad=1", decimals(**{"gpu:a100": "3", "license/cad": "1"}), {}),
    ],
)
def test_weights_are_read_in_the_ledgers_names_and_units(read, written, summed, largest):
    [rate] = read(f'resource,price,weights\nsu,€1,"{written}"\n').rates
    assert (rate.price, rate.weights) == (1, Weights(summed, largest))


@pytest.mark.parametrize(
    ("cells", "currency"),
    [
        ("1,jpy", Currency("JPY", 0)),
        ("1 KWD,", Currency("KWD", 3)),
        ("£1,", Currency("GBP", 2)),
        ("$1,CAD", Currency("CAD", 2)),
        ("1,XXX", Currency("XXX", 2)),
    ],
)
def test_the_currency_is_named_once_and_has_its_own_decimals(read, cells, currency):
    assert read(f"resource,price,currency\ncpu,2,\ngpu,{cells}\n").currency == currency


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1,", "names no currency"),
        ("$1,", r"'\$' on line 2 could be any of .*CAD.*USD"),
        ("1,UDS", "'UDS' on line 2 is no currency.*XXX"),
    ],
)
def test_a_load_needs_a_certain_currency_and_an_answer_does_not(read, cells, message):
    text = f"resource,price,currency\ngpu,{cells}\n"
    with pytest.raises(InputError, match=message):
        read(text)
    assert read(text, read_prices) == [Rate("gpu", price=Decimal(1))]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("gpu,,,,", "gives gpu no price"),
        (",1,,,", "names no resource"),
        ("gpu,1,2,,", "a factor beside a price"),
        ("gpu,,-1,,", "the factor '-1' is not a plain number"),
        ('gpu,"1,200",,,', "Write it as 1200, or as 1,2000"),
        ("cpu,2,,,", "an earlier line gives cpu another price"),
        ("gpu:a*,1,,,", "Only a whole model"),
        ("gpu:,1,,,", "should look like 'gpu'"),
        ("gpu,1,,,high", "should look like qos=high"),
        ("slots,1,,cpu=1,", "cannot be called 'slots'"),
        ("su,1,,su=2,", "give the service unit a name of its own"),
        ("su,1,,cpu=1 cpu=2,", "name cpu twice"),
        ("su,1,,cpu=-1,", "cannot be read at 'cpu=-1'"),
        ("su,1,,cpu=1 gpu,", "cannot be read at 'gpu'"),
        ("su,1,,max(cpu=1) max(gpu=1),", r"cannot be read at 'max\(gpu"),
        ("su,1,,max(),", "name no resource"),
        ("su,1,,gpu=2G,", "gpu is counted"),
        ("su,1,,cpu=1,memory=2,gpu=3,x", "too many fields"),
        ("#REF!,1,,,", "a formula failed"),
        ("g\ufffdu,1,,,", "Save the file as UTF-8"),
        ("g\0u,1,,,", "a database cannot store"),
        pytest.param(f"{'g' * 256},1,,,", "the limit is 255", id="long name"),
        ("price,resource", "a header with other columns"),
        ("Prices as of March", "only one field"),
    ],
)
def test_a_bad_row_refuses_the_file_and_names_its_line(read, row, message):
    with pytest.raises(InputError, match=rf"rates\.csv, line 3: .*{message}"):
        read(f"resource,price,factor,weights,label,\ncpu,1 EUR\n{row}\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header with the columns resource and price"),
        ("resource,price\n", "it has no rates"),
        ("resource,price,user\ncpu,1,ada\n", "has the column 'user'. Use: resource, price,"),
        ("resource,price,Pool,resource_pool\n", "the column 'pool' twice"),
        ("resource,price\n" + "cpu,1\n" * 10_000, "line 10001: .* at most 10,000 lines"),
    ],
    ids=["empty", "no rows", "unknown column", "column twice", "too long"],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
