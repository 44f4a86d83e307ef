"""Finding a table's delimiter and rows."""

import csv

import pytest

from support.books import python

HEADER = "name,allocation_id,start_time,end_time,slots,remark\n"
TIMES = "2024-03-01 10:00,2024-03-01 11:00"
DAY = "2024-03-01", "2024-03-01"


def test_a_row_may_begin_with_a_hash_and_a_comment_is_passed_over(books, bring):
    done = bring(f"{HEADER}#2 rerun,a,{TIMES},1,\n# the next batch\n#,b,{TIMES},2,\n")
    assert (done.new, done.rejected) == (2, 0)
    assert books.sql("SELECT name FROM allocations ORDER BY slots") == [("#2 rerun",), ("#",)]


@pytest.mark.parametrize("hosts_limit", [10, 131_072])
def test_long_cells_load_whatever_the_hosts_limit_and_that_stays(books, bring, hosts_limit):
    long = "x" * 400_000
    text = f'{HEADER}n,a,{TIMES},1,{long}\nn,b,{TIMES},2,"{long},\n{long}"\n'
    before, seen = csv.field_size_limit(hosts_limit), set()
    try:
        done = bring(text + "bad\n", on_reject=lambda _: seen.add(csv.field_size_limit()))
        assert seen == {csv.field_size_limit()} == {hosts_limit}
    finally:
        csv.field_size_limit(before)
    assert (done.new, books.used(*DAY)) == (2, {"slots": 3 * 3600})


def test_importing_the_reader_leaves_the_hosts_limit_alone():
    code = "import csv, accounting.fileio.table; print(csv.field_size_limit())"
    assert python(code).stdout == "131072\n"
