"""CSV and JSON Lines, and what every format shares: saved forms, dry runs and rejects."""

import csv
import decimal

import pytest

from accounting import LedgerError
from support.books import at, ids
from support.saved_tables import CLEAN, HEAD, ROWS, SAVED_AS


def test_a_table_as_people_save_it_reads_like_a_clean_one(books, bring, tmp_path):
    assert bring(CLEAN, source="s").format == "csv"
    assert books.used("2024-03-13", "2024-03-13") == {"slots": 5400, "memory": 14_400}
    assert books.stats("b") == {"QUEUED": (at("2024-03-13 12:00"), None, None)}
    expected = books.records()
    for name, content in SAVED_AS.items():
        books.reset()
        (tmp_path / "saved").write_bytes(content.encode() if isinstance(content, str) else content)
        assert (bring(tmp_path / "saved", source="s").rejected, books.records()) == (0, expected), (
            name
        )


@pytest.mark.parametrize(
    ("cells", "flag", "answer", "expected"),
    [
        ("03/04/2025 10:00;;1", "--date-order", {"date_order": "dmy"}, (at("2025-04-03 10:00"), 1)),
        (
            "2025-04-03 10:00;;1,234",
            "--decimal-mark",
            {"decimal_mark": "."},
            (at("2025-04-03 10:00"), 1234),
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    books, bring, cli, tmp_path, cells, flag, answer, expected
):
    text = f"allocation_id;start_time;end_time;slots\na;{cells}\n"
    [(keyword, value)] = answer.items()
    with pytest.raises(LedgerError, match=f'line 2: .*{keyword}="{value}"'):
        bring(text)
    (tmp_path / "jobs").write_text(text)
    assert f"with {flag} {value} or " in cli("import", tmp_path / "jobs", "--db", books.url)[2]
    bring(text, **answer)
    assert books.one("SELECT start_time, slots FROM allocations") == expected


def test_columns_may_have_other_names(books, cli, tmp_path):
    (tmp_path / "jobs").write_text("job,owner,began,took,cards\n7,ada,2024-03-01 10:00,1h 30m,2\n")
    pairs = ["allocation_id=job", "username=owner,start_time=began", "elapsed=took", "gpu=cards"]
    options = [f"--map={pair}" for pair in pairs] + [
        "--slots=gpu",
        "--timezone=Asia/Tokyo",
        "--db",
        books.url,
    ]
    status, output, _ = cli("import", tmp_path / "jobs", *options)
    assert (status, "Asia/Tokyo" in output) == (0, True)
    row = books.one("SELECT username, slots, start_time, end_time FROM allocations")
    assert row == ("ada", 2, at("01:00"), at("02:30"))
    assert (
        "--map end_time=COLUMN" in cli("import", tmp_path / "jobs", *options[:2], *options[4:])[2]
    )


def test_rejected_rows_are_named_and_can_be_written_to_a_file(books, cli, tmp_path):
    bad = ["=c,x,soon,,,1,1\n", "d,x\n", 'e,"x,2024-03-13,,,1,1\n', "f,x,2024-03-13,,,-1,1\n"]
    (log := tmp_path / "jobs.csv").write_text(HEAD + "".join(bad + ROWS))
    status, output, messages = cli(
        "import", log, "--rejects", tmp_path / "bad.csv", "--db", books.url
    )
    assert (status, "2 new, 0 updated, 0 unchanged, 0 skipped, 4 rejected" in output) == (1, True)
    assert f"{log}, line 2: request_time is 'soon'" in messages
    with (tmp_path / "bad.csv").open() as file:
        rows = [(row["file"], row["line"], row["text"].lstrip("'")) for row in csv.DictReader(file)]
    assert rows == [(str(log), str(n), text.strip()) for n, text in enumerate(bad, 2)]


def test_a_dry_run_shows_what_would_happen_and_stores_nothing(books, bring, cli, tmp_path):
    bring(HEAD + ROWS[0])
    before = books.records()
    done = bring(CLEAN, dry_run=True)
    assert (done.new, done.unchanged, books.records()) == (1, 1, before)
    status, output, _ = cli("import", tmp_path / "input", "--dry-run", "--db", tmp_path / "new.db")
    assert (status, "user Åsa" in output, (tmp_path / "new.db").exists()) == (0, True, False)


def test_two_jobs_with_one_id_get_a_warning(bring):
    other = ROWS[0].replace("T11", "T15")
    assert "repeat an id" in bring(CLEAN + other).warnings[0]
    assert "repeat an id" in bring(HEAD + other.replace("T15", "T16")).warnings[0]
    assert "repeat an id" not in " ".join(bring(CLEAN, replace=True).warnings)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ('{"apiVersion": "v1", "items": [' + "[" * 100_000, "nested too deeply"),
        ('{"apiVersion": "v1", "items": ["' + "x" * 40_000_000, "over 16,000,000 characters"),
        (CLEAN + "x" * 2_000_000, "over 1,000,000 characters"),
    ],
    ids=["nesting", "object", "line"],
)
def test_input_past_a_limit_is_refused(bring, text, limit):
    with pytest.raises(LedgerError, match=limit):
        bring(text)


def test_ids_that_were_saved_as_fractions_are_the_same_ids(bring):
    rows = "allocation_id,start_time,elapsed,slots\n{},2024-03-01T10:00Z,60,1\n"
    assert (bring(rows.format("17")).new, bring(rows.format("17.0")).unchanged) == (1, 1)


def test_a_hold_with_an_empty_amount_bills_nothing_and_says_so(books, bring):
    done = bring(HEAD + ROWS[0].replace("1.5,4", "n/a,"))
    assert "which count 0 each: 1." in done.warnings[0]
    assert books.one("SELECT slots FROM allocations") == 0


@pytest.mark.parametrize("url", ["mysql://u:secret@db/x", "https://u:secret@db/jobs.csv"])
def test_a_url_of_another_kind_is_refused_without_its_password(cli, tmp_path, url):
    status, _, messages = cli("import", url, "--db", tmp_path / "x.db")
    assert (status, "postgresql://" in messages, "secret" in messages) == (1, True, False)


def test_one_column_may_give_several_fields(books, bring):
    pairs = {"allocation_id": "job", "name": "job", "slots": "cards", "gpu": "cards"}
    bring("job,start_time,elapsed,cards\n7,202403011000,10,2\n", mapping=pairs)
    assert books.one("SELECT name, start_time FROM allocations") == ("7", at("10:00"))
    assert books.used("2024-03-01", "2024-03-01") == {"slots": 20, "gpu": 20}


def test_json_with_no_ends_or_without_a_mapped_member_gets_a_warning(bring):
    job = {"allocation_id": 1, "start_time": "2024-03-01T10:00Z", "finished": "2024-03-01T11:00Z"}
    warnings = " ".join(bring([job], mapping={"end_time": "finish"}).warnings)
    assert ("all are open" in warnings, "No row has 'finish'" in warnings) == (True, True)


@pytest.mark.parametrize(("memory", "size"), [("512m", 512e6), ("16gb", 16e9), ("2GIB", 2**31)])
def test_memory_units_in_any_case(books, bring, memory, size):
    bring(f"allocation_id,start_time,elapsed,memory\na,2024-03-01T10:00Z,1,{memory}\n")
    assert books.used("2024-03-01", "2024-03-01")["memory"] == pytest.approx(size / 2**30)


TRACE = """\
allocation_id,gpu,request_time,start_time,end_time
p1,1,0,0,7200
p2,2,100,400.5,4.0005e3
p3,1,50,-1,1000000000
"""


def test_times_may_count_seconds_from_an_origin(books, bring, cli, tmp_path):
    told = []
    bring(TRACE + "p4,1,0,0,\n", source="other", on_reject=told.append)
    assert ["origin=" in row.reason for row in told] == [True] * 4
    options = "--origin", "1990-01-01 09:00", "--timezone", "Asia/Tokyo", "--db", books.url
    (tmp_path / "trace").write_text(TRACE)
    assert cli("import", tmp_path / "trace", *options)[0] == 0
    assert books.used("1990-01-01", "1990-01-01")["gpu"] == 7200 + 2 * 3600
    assert books.stats("p1")["QUEUED"] == (at("1990-01-01 00:00"),) * 2 + ("granted",)
    assert books.stats("p3")["QUEUED"][1:] == (at("2021-09-09 01:46:40"), "abandoned")


def test_relative_times_with_marks_for_thousands_are_not_guessed(books, bring):
    text = "allocation_id;start_time;end_time\na;1.800,5;3.600\n"
    with pytest.raises(LedgerError, match="decimal_mark="):
        bring(text, origin=at("00:00"))
    bring(text, origin=at("00:00"), decimal_mark=",")
    assert books.stats("a")["ALLOCATED"][:2] == (at("00:30:00.5"), at("01:00"))


def test_an_origin_is_refused_where_it_would_be_ignored(bring):
    with pytest.raises(LedgerError, match="takes no origin="):
        bring("; UnixStartTime: 1700000000\n", origin=at("00:00"))
    with pytest.raises(ValueError, match=r"origin .* not in the years"):
        bring(TRACE, origin=at("1970-01-01 00:00"))


ARRAY_HEAD = "job,task,cpu,start_time,end_time\n"
ARRAY = [f"50,{n},2,2024-03-01 0{n}:00,2024-03-01 0{n + 1}:00\n" for n in (1, 2, 3)]


def test_the_command_names_the_remedies_for_a_shared_id_as_flags(cli, tmp_path):
    (tmp_path / "jobs").write_text(ARRAY_HEAD + "".join(ARRAY))
    options = "--map", "allocation_id=job", "--db", tmp_path / "x.db"
    _status, output, messages = cli("import", tmp_path / "jobs", *options)
    for words in ("--map allocation_id=job+task", "--map allocation_id=@row", "pass --replace."):
        assert words in output + messages


def test_rows_that_share_an_id_get_a_warning_that_names_the_remedies(bring):
    warnings = " ".join(
        bring(ARRAY_HEAD + "".join(ARRAY), mapping={"allocation_id": "job"}).warnings
    )
    for words in ("2 (50)", '{"allocation_id": "job+task"}', '{"allocation_id": "@row"}'):
        assert words in warnings


@pytest.mark.parametrize("columns", ["job+task", "Job + start_time", "@row", "job+@row"])
def test_an_id_may_be_made_of_several_columns_or_the_whole_row(books, bring, columns):
    options = {"mapping": {"allocation_id": columns}, "source": "s"}
    assert bring(ARRAY_HEAD + "".join(ARRAY[:2]), **options).new == 2
    as_json = list(csv.DictReader([ARRAY_HEAD, *reversed(ARRAY)]))
    done = bring(as_json, **options)
    assert (done.new, done.unchanged) == (1, 2)
    assert books.used("2024-03-01", "2024-03-01")["cpu"] == 3 * 2 * 3600


def test_rows_that_are_alike_each_get_an_id_of_their_own_and_keep_it(bring):
    text, mapping = ARRAY_HEAD + ARRAY[0] * 3, {"allocation_id": "@row"}
    assert (bring(text, mapping=mapping).new, bring(text, mapping=mapping).unchanged) == (3, 3)


def test_joined_ids_stay_apart_and_a_column_may_have_a_plus_in_its_name(books, bring):
    rows = "a/b,c,2024-03-01,1\na,b/c,2024-03-01,1\n7.0,,2024-03-01,1\n"
    bring("x,y,start_time,elapsed\n" + rows, mapping={"allocation_id": "x+y"})
    bring("x+y,start_time,elapsed\nown,2024-03-01,1\n", mapping={"allocation_id": "x+y"})
    assert ids(books) == {"a%2Fb/c", "a/b%2Fc", "7/", "own"}


def test_a_mistyped_part_of_an_id_is_named(bring):
    mapping = {"allocation_id": "job+tsak"}
    with pytest.raises(LedgerError, match="'tsak', which it lacks"):
        bring(ARRAY_HEAD + ARRAY[0], mapping=mapping)
    warnings = bring(list(csv.DictReader([ARRAY_HEAD, ARRAY[0]])), mapping=mapping).warnings
    assert "No row has 'tsak'" in " ".join(warnings)


def test_starts_and_ends_may_come_in_tables_of_their_own(books, bring):
    bring("allocation_id,end_time\na,2024-03-01 11:00\n")
    bring("allocation_id,username,slots,start_time\na,ada,8,2024-03-01 10:00\n")
    assert books.used("2024-03-01", "2024-03-01", "username") == {"ada": 8 * 3600}


def test_a_table_with_names_like_sacct_s_is_pointed_to_map(bring):
    head = "job_id,user,account,partition,state,submit_time,start_time,end_time\n"
    text = head + "50,ada,lab,main,COMPLETED,2024-03-01,2024-03-01,2024-03-02\n"
    with pytest.raises(LedgerError, match="mapping="):
        bring(text)
    assert bring(text, mapping={"allocation_id": "job_id"}).new == 1


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ("s" * 300 + ",b,1,60,", "source's name has 300 characters"),
        ("la\0b,b,1,60,", "source's name holds"),
        ("lab,b,2000000000,60,", 'slots="gpu" gives over'),
        ("lab,b,1,99999999999,", "elapsed time reaches past"),
        ("lab,b,1,60,999999999999d", "suspended time"),
    ],
    ids=range(5),
)
def test_one_bad_cell_rejects_only_its_row(books, bring, cells, cause):
    rows = [f"{row},2024-03-01\n" for row in ("lab,a,1,60,", cells, "lab,c,1,60,")]
    told = []
    head = "source,allocation_id,gpu,elapsed,suspended,start_time\n"
    bring(head + "".join(rows), slots="gpu", on_reject=told.append)
    [row] = told
    assert (row.line, row.text, cause in row.reason) == (3, rows[1].strip(), True)
    assert ids(books) == {"a", "c"}


def test_a_bad_row_of_capacity_is_rejected_alone(books, bring):
    rows = [f"{source},2024-01-01,8\n" for source in ("s" * 300, "lab")]
    assert bring("source,capacity_since,cpu\n" + "".join(rows)).rejected == 1
    assert books.sql("SELECT source FROM accounting_capacity") == [("lab",)]


def test_the_hosts_decimal_precision_does_not_round_times(books, bring):
    with decimal.localcontext(prec=4):
        bring("allocation_id,start_time,elapsed\na,1709287201.5,60\n")
    assert books.one("SELECT start_time FROM allocations") == at("10:00:01.5")
