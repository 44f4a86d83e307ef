"""The measured use and the eligibility in a table's rows."""

import json

import pytest

from support.books import at

HEAD = "allocation_id;username;slots;request_time;start_time;end_time"
CELLS = "ada;2;2024-03-01 09:00;2024-03-01 10:00;2024-03-01 11:00"
DAY = "2024-03-01", "2024-03-01"
GIB = 2**30


@pytest.fixture
def books(sqlite_books):
    return sqlite_books


def table(column, *cells):
    """A job for each of the cells, which are in one further column."""
    rows = (f"job{number:02};{CELLS};{cell}\n" for number, cell in enumerate(cells))
    return f"{HEAD};{column}\n" + "".join(rows)


def values_of(books, field):
    return [value for [value] in books.sql(f"SELECT {field} FROM allocations ORDER BY task_id")]


AS_PEOPLE_WRITE = {
    "cpu_seconds_used": {
        "01:30:00": 5400,
        "1-00:00:01": 86_401,
        "02:03.5": 123.5,
        "1h 30m": 5400,
        "12,5": 12.5,
        "86 400": 86_400,
        "0.30000000000000004": 0.3,
        "1e3": 1000,
        "0": 0,
        "-1": None,
        "": None,
    },
    "peak_memory": {"11.5": 11.5, "512Mi": 0.5, "12G": round(12e9 / GIB, 9), "N/A": None},
    "gpu_utilisation": {"0.45": 0.45, "45%": 0.45, "45,5 %": 0.455, "100%": 1, "0%": 0, "1": 1},
    "energy_joules": {"5400": 5400, "5.4 kJ": 5400, "1.5kWh": 5_400_000, "2 Wh": 7200, "7 J": 7},
    "time_limit_seconds": {"2-00:00:00": 172_800, "PT1H": 3600, "60": 60, "UNLIMITED": None},
    "eligible_time": {
        "2024-03-01 09:30": at("09:30"),
        "1709285400": at("09:30"),
        "2030-01-01T00:00Z": at("2030-01-01 00:00"),
        "Unknown": None,
    },
    "blocked_by": {"Dependency": "dependency", "hold": "hold", "None": None},
}


@pytest.mark.parametrize("field", AS_PEOPLE_WRITE)
def test_a_mapped_column_is_read_as_people_write_it(books, bring, field):
    cells = AS_PEOPLE_WRITE[field]
    done = bring(table("mine", *cells), mapping={field: "mine"})
    assert (done.warnings, values_of(books, field)) == ((), list(cells.values()))


UNRELATED = {
    "CPU seconds used": ["lots", "-5", "1e30", "{}"],
    "Peak Memory": ["high", "1,234", "12884901888", "9" * 5000],
    "gpu-utilisation": ["45", "101%", "450m", "%"],
    "energy_joules": ["low", "5 kW", "Wh"],
    "TimeLimitSeconds": ["soft", "invalid", "99999999999"],
    "eligible_time": ["01:30:00", "03/04/2024 10:00", "17"],
    "Blocked by": ["JIRA-17", "\x1b[2J"],
}


@pytest.mark.parametrize("column", UNRELATED)
def test_an_unrelated_column_with_a_like_name_only_gives_a_warning(books, bring, column):
    cells = UNRELATED[column]
    bring(table("remark", *cells))
    expected = books.records()
    books.reset()
    done = bring(table(column, *cells))
    assert (done.rejected, books.records()) == (0, expected)
    [warning] = done.warnings
    assert f"is left unknown: {len(cells)}. The first is on line 2: " in warning


def test_a_bad_cell_costs_its_row_no_other_measurement(books, bring):
    done = bring(table("gpu_utilisation;peak_memory", "45;3"))
    assert books.one("SELECT gpu_utilisation, peak_memory FROM allocations") == (None, 3)
    assert "A percentage needs its %" in done.warnings[0]


def test_of_two_columns_with_a_like_name_neither_is_read(books, bring):
    done = bring(table("peak_memory;Peak Memory", "1;2"))
    assert (books.used(*DAY), values_of(books, "peak_memory")) == ({"slots": 7200}, [None])
    assert "Two columns give peak_memory" in done.warnings[0]


def test_like_names_neither_make_a_header_nor_hide_one(books, bring):
    title = "peak memory;energy joules;blocked by\n"
    joined = f"peak_memory;{HEAD}\n3;a;{CELLS}\n{HEAD}\nb;{CELLS}\n"
    assert (bring(title + joined).rejected, values_of(books, "peak_memory")) == (0, [3, None])


def test_a_column_that_is_mapped_to_another_field_is_no_measurement(books, bring):
    bring(table("peak_memory", "4"), mapping={"memory": "peak_memory"})
    assert (books.used(*DAY)["memory"], values_of(books, "peak_memory")) == (4 * 3600, [None])


def test_eligibility_in_the_repeated_hour_follows_the_request(books, bring):
    row = {"allocation_id": "a", "request_time": "2024-10-27T02:10+01:00"}
    bring(json.dumps(row | {"eligible_time": "2024-10-27 02:20"}), timezone="Europe/Oslo")
    assert values_of(books, "eligible_time") == [at("2024-10-27 01:20")]


def test_eligibility_may_count_from_an_origin_and_is_no_event(books, bring):
    text = "allocation_id,start_time,end_time,eligible_time\na,0,,7200\nb,0,60,-1\n"
    bring(text, origin=at("00:00"))
    assert values_of(books, "eligible_time") == [at("02:00"), None]
    assert books.used(*DAY) == {"slots": 120}
