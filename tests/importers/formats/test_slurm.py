"""sacct's hard cases, on rows written here."""

from datetime import timedelta
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from accounting import InputError
from support.books import at

HEADER = "JobID|User|State|Submit|Start|End|Elapsed|AllocTRES|ReqTRES|JobName\n"
DAY = "2024-03-01", "2024-03-01"


def row(
    id=1,
    times=("10:00:01", "10:00:11", "10:01:51"),
    state="COMPLETED",
    elapsed="",
    tres="cpu=2",
    name="x",
):
    """A line under `HEADER`. `times` are Submit, Start and End, by default on `DAY`."""
    spelled = (time if time[0].isalpha() or "-" in time else f"2024-03-01T{time}" for time in times)
    return "|".join([str(id), "ada", state, *spelled, str(elapsed), tres, tres, name]) + "\n"


def test_a_pending_range_becomes_real_jobs_and_leaves_no_demand(books, bring):
    pending = HEADER + row("9_[0-4:2%1]", ("10:00:01", "Unknown", "Unknown"), "PENDING")
    later = HEADER + row("9_0") + row("9_[2,4]", ("10:00:01", "None", "10:05:01"), "CANCELLED by 7")
    for files in ((pending, later), (later, pending)):
        books.reset()
        for file in files:
            bring(file)
        assert books.sql("SELECT task_id, parent_id, outcome FROM allocations ORDER BY 1") == [
            ("9_0", "9", "completed"),
            *((f"9_{n}", "9", "cancelled") for n in (2, 4)),
        ]


def test_a_huge_range_is_rejected_and_the_rest_loads(bring):
    rejections = []
    huge = row("9_[0-4000000000]", ("10:00:01", "Unknown", "Unknown"), "PENDING")
    done = bring(HEADER + huge + row(), on_reject=rejections.append)
    assert (done.new, rejections[0].line) == (1, 2)
    assert "over 100,000 tasks" in rejections[0].reason


def test_a_reused_job_id_stays_apart(bring):
    again = row(times=[f"2024-09-01T10:0{n}:07" for n in range(3)])
    assert (bring(HEADER + row()).new, bring(HEADER + again).new) == (1, 1)


def test_a_name_may_hold_the_delimiter_or_a_line_break(books, bring):
    names = ["a|b|c", "two\nlines", "plain"]
    bring(HEADER + "".join(row(n, name=name) for n, name in enumerate(names)))
    assert [name for (name,) in books.sql("SELECT name FROM allocations ORDER BY task_id")] == names
    books.reset()
    bring("JobID;JobName;Start;End;NCPUS\n1;a;b\nc;1709287201;1709287211;3\n")
    assert books.one("SELECT name, slots FROM allocations") == ("a;b\nc", 3)


def test_fixed_width_output_is_padded_by_bytes(books, bring):
    lines = [("JobID", "User", "Start", "Elapsed", "AllocCPUS"), ["-" * 20] * 5]
    lines += [(id, "åsa", "2024-03-01T10:00:01", "01:02", "4") for id in ("1", "1.batch")]
    pad = lambda cell: " " * (20 - len(cell.encode())) + cell  # noqa: E731
    bring("".join(" ".join(map(pad, line)) + " \n" for line in lines))
    assert books.used(*DAY, "username, resource") == {("åsa", "cpu"): 248, ("åsa", "slots"): 248}


@pytest.mark.parametrize(
    ("memory", "gib"),
    [("4G", 4), ("4.50G", 4.5), ("512M", 0.5), ("512", 0.5), ("1T", 1024), ("524288K", 0.5)],
)
def test_memory_is_read_in_any_unit(books, bring, memory, gib):
    bring(HEADER + row(tres=f"cpu=1,mem={memory},gres/gpu:a100=2"))
    assert books.used(*DAY) == {
        "slots": 100,
        "cpu": 100,
        "memory": gib * 100,
        "gpu": 200,
        "gpu:a100": 200,
    }


def test_another_resource_can_be_billed(books, bring):
    bring(HEADER + row(tres="cpu=8,gres/gpu=2", elapsed=50) + row(2), slots="GPU")
    assert books.used(*DAY) == {"slots": 200, "gpu": 200, "cpu": 8 * 50 + 200}
    assert "another slots=" in bring(HEADER + row(3)).warnings[0]


@pytest.mark.parametrize(("elapsed", "start"), [("40:00", "01:20"), ("01:40:00", "00:20")])
def test_the_elapsed_time_settles_the_hour_that_repeats(books, bring, elapsed, start):
    times = ["2024-10-27T01:00:07", "2024-10-27T02:20:07", "2024-10-27T03:00:07"]
    done = bring(HEADER + row(times=times, elapsed=elapsed), timezone="Europe/Oslo")
    assert books.one("SELECT start_time FROM allocations") == at(f"2024-10-27 {start}:07")
    assert ("Europe/Oslo" in "".join(done.notes), done.warnings) == (True, ())


def test_elapsed_times_show_a_wrong_zone(bring):
    times = ["2024-03-31T01:00:07", "2024-03-31T01:00:07", "2024-03-31T04:00:07"]
    assert (
        "UTC is probably wrong" in bring(HEADER + row(times=times, elapsed="02:00:00")).warnings[0]
    )


def test_the_same_jobs_under_another_zone_do_not_count_twice(books, bring):
    text = HEADER + "".join(map(row, range(1, 6)))
    bring(text)
    with pytest.raises(InputError, match=r"5 of its jobs .* another zone.*replace=True"):
        bring(text, timezone="Asia/Kathmandu")
    bring(text, timezone="Asia/Kathmandu", replace=True)
    assert books.sql("SELECT count(*), start_time FROM allocations GROUP BY 2") == [
        (5, at("04:15:11"))
    ]


def test_truncated_windows_join_into_the_whole_job_in_any_order(books, bring):
    submit, midnight = "2024-03-01T22:00:01", "2024-03-02T00:00:00"
    first = HEADER + row(times=(submit, "23:00:01", midnight), state="RUNNING", elapsed=3599)
    second = HEADER + row(times=(submit, midnight, "2024-03-02T00:10:07"), elapsed=607)
    for files in permutations([first, second]):
        books.reset()
        for file in files:
            bring(file)
        used = books.used("2024-03-01", "2024-03-02", "date", "resource = 'cpu'")
        assert used == {"2024-03-01": 2 * 3599, "2024-03-02": 2 * 607}
        assert books.one("SELECT sum(waits), sum(wait_seconds) FROM queue_daily") == (1, 3600)


def test_a_resized_jobs_second_row_starts_at_the_resize_and_steps_are_skipped(books, bring):
    rows = [
        row(times=("10:00:01", "10:00:11", "10:00:31"), state="RESIZING", tres="cpu=4"),
        row(times=("10:00:31", "10:00:11", "10:01:31")),
        row("1.batch"),
    ]
    assert bring(HEADER + "".join(rows)).skipped_by_rule == {"job steps": 1}
    assert books.used(*DAY)["cpu"] == 4 * 20 + 2 * 60
    assert books.one("SELECT sum(waits), sum(wait_seconds) FROM queue_daily") == (1, 10)


def test_a_requeue_after_exactly_an_hour_is_not_taken_for_a_wrong_zone(bring):
    bring(HEADER + row(times=("10:00:01", "10:00:01", "11:00:01"), state="REQUEUED"))
    assert (
        bring(HEADER + row(times=("11:00:01", "11:00:01", "12:00:01"), state="REQUEUED")).new == 1
    )


# Each job's submit, start and end, in steps of three hours.
timelines = st.lists(
    st.lists(st.integers(0, 20), min_size=3, max_size=3).map(sorted), min_size=1, max_size=4
)


@given(jobs=timelines, moments=st.lists(st.integers(0, 20), max_size=4), data=st.data())
def test_exports_at_any_moments_in_any_order_equal_the_last(books, bring, jobs, moments, data):
    def when(step):
        return at("00:00:07") + timedelta(hours=3 * step)

    def export(now):
        lines = []
        for number, steps in enumerate(jobs):
            if passed := [when(step).isoformat() for step in steps if step <= now]:
                state = ["PENDING", "RUNNING", "COMPLETED"][len(passed) - 1]
                elapsed = max(min(now, steps[2]) - steps[1], 0) * 3 * 3600
                lines.append(row(number, [*passed, "Unknown", "Unknown"][:3], state, elapsed))
        return HEADER + "".join(lines)

    books.reset()
    for now in data.draw(st.permutations([*moments, 20])):
        bring(export(now))
    times = "SELECT request_time, start_time, end_time FROM allocations ORDER BY task_id"
    assert books.sql(times) == [tuple(map(when, steps)) for steps in jobs]
    held = sum(2 * (end - start) * 3 * 3600 for _, start, end in jobs)
    assert books.used("2024-03-01", "2024-03-04").get("cpu", 0) == held


def test_a_task_that_a_later_range_does_not_name_stops_waiting(books, bring):
    def pending(tasks, now):
        text = HEADER + row(f"9_[{tasks}]", ("10:00:01", "Unknown", "Unknown"), "PENDING")
        bring(text, as_of=at(now))

    waiting = "SELECT allocation_id FROM task_stats WHERE end_time IS NULL"
    for exports in permutations([("0-2", "11:00"), ("2%1", "12:00")]):
        books.reset()
        for export in exports:
            pending(*export)
        assert books.sql(waiting) == [("9_2@1709287201",)]
    bring(HEADER + row("9_0"))
    assert books.stats("9_0@1709287201")["QUEUED"] == (at("10:00:01"), at("10:00:11"), "granted")


def test_a_closing_delimiter_is_no_part_of_the_name(books, bring):
    names = ["a|b", "two\nlines", "", "c|"]
    rows = [row(n, name=name + "|") for n, name in enumerate(names)]
    bring(HEADER.replace("\n", "|\n") + "".join(rows))
    assert [
        name or "" for (name,) in books.sql("SELECT name FROM allocations ORDER BY task_id")
    ] == names


@pytest.mark.parametrize(
    ("spelled", "names"),
    [
        ("n[08-10],gpu1", '["gpu1","n08","n09","n10"]'),
        ("n[1-999999999]", None),
        ("[1-9]" * 99, None),
    ],
    ids=["ranges", "many", "nested"],
)
def test_node_lists_are_spelled_out_up_to_a_limit(books, bring, spelled, names):
    bring(f"JobID|Start|End|NCPUS|NodeList\n1|1709287201|1709287211|3|{spelled}\n")
    assert books.one("SELECT CAST(nodes AS text) FROM accounting_records") == names


def hourly(hours):
    """An export in which one job id runs in each of these hours."""
    runs = ([f"2024-03-01T{hour:02}:00:{n}" for n in (12, 13, 23)] for hour in hours)
    return HEADER + "".join(row(77, times) for times in runs)


def test_a_job_that_runs_every_hour_is_not_taken_for_a_wrong_zone(bring):
    exports = [1], [3], range(2, 8), range(6, 12)
    assert [bring(hourly(hours)).new for hours in exports] == [1, 1, 5, 4]
    bring("JobID|Submit|Start|End|NCPUS\n5|1709287201|1709287201|1709287211|1\n")
    assert bring(hourly(range(12, 20))).new == 8


def test_a_wrong_zone_is_found_for_a_job_as_long_as_the_shift_and_for_one_that_waits(books, bring):
    ended = row(3, ("10:00:05", "10:00:05", "11:00:05"))
    for later in (ended, row(3, ("10:00:05", "Unknown", "Unknown"), "PENDING")):
        books.reset()
        bring(HEADER + ended)
        with pytest.raises(InputError, match="another zone"):
            bring(HEADER + later, timezone="Europe/Oslo")


def test_exports_that_date_a_job_differently_give_it_one_allocation(books, bring):
    exports = [
        "JobID|Submit|Start|End|NCPUS\n1|1792890600|1792890605|1792897805|1\n",
        "JobID|Submit|Start|End|Elapsed|NCPUS\n"
        "1|2026-10-25T02:10:00|2026-10-25T02:10:05|2026-10-25T04:10:05|7200|1\n",
        "JobID|Start|End|NCPUS\n1|1792890605|1792897805|1\n",
    ]
    for order in permutations(exports):
        books.reset()
        for export in order:
            bring(export, timezone="Europe/Oslo")
        times = books.one("SELECT request_time, end_time FROM allocations")
        assert times == (at("2026-10-25 01:10"), at("2026-10-25 03:10:05"))


def test_other_rows_date_a_running_job_that_began_in_the_repeated_hour(books, bring):
    day = "2026-10-25T"
    rows = [
        row(1, (day + "01:00:00", day + "02:30:00", "Unknown"), "RUNNING", 7200),
        row(2, (day + "03:00:00", day + "03:30:00", "Unknown"), "RUNNING", 3600),
    ]
    bring(HEADER + "".join(rows), timezone="Europe/Oslo")
    assert books.used("2026-10-25", "2026-10-25")["cpu"] == 2 * 10_800


def test_what_was_allocated_beats_what_was_asked_for(books, bring):
    bring("JobID|Start|End|AllocCPUS|ReqTRES\n1|1709287201|1709287211|128|cpu=1,mem=4G\n")
    assert books.used(*DAY) == {"slots": 1280, "cpu": 1280, "memory": 40}


def test_an_export_with_fewer_columns_takes_nothing_away(books, bring):
    narrow = "JobID|Submit|Start|End|AllocCPUS\n1|1709287201|1709287211|1709287311|2\n"
    for files in permutations(
        [(HEADER + row(tres="cpu=2,gres/gpu=4"), "11:00"), (narrow, "12:00")]
    ):
        books.reset()
        for text, moment in files:
            bring(text, as_of=at(moment))
        assert books.used(*DAY, "username", "resource = 'gpu'") == {"ada": 400}


def test_a_job_cancelled_as_it_starts_never_ran_unless_it_had_nodes(books, bring):
    bring(HEADER + row(times=("10:00:01", "11:00:01", "11:00:01"), state="CANCELLED by 5"))
    assert books.sql("SELECT event_type, outcome FROM task_stats") == [("QUEUED", "abandoned")]


@pytest.mark.parametrize("delimiter", [",", ";", "#", "##", "\x1f", "<SEP>", "|"])
def test_any_delimiter_may_also_be_in_a_name(books, bring, delimiter):
    names = ["train|v2", "a\nb|c"]
    text = "JobID|JobName|User|Partition|State|Start|End|AllocCPUS\n" + "".join(
        f"{n}|{name}|ada|gpu|COMPLETED|1709287201|1709287211|8\n" for n, name in enumerate(names)
    )
    bring(text.replace("|", delimiter))
    found = books.sql("SELECT name, username, resource_pool FROM allocations ORDER BY task_id")
    assert found == [(name.replace("|", delimiter), "ada", "gpu") for name in names]


def test_a_row_that_is_cut_short_is_rejected_and_joins_no_name(books, bring):
    assert bring(HEADER + row() + "2|ada|COMP").rejected == 1
    assert books.one("SELECT name FROM allocations") == "x"


def test_a_file_whose_ids_all_look_like_steps_gets_a_warning(bring):
    cause, effect = bring(HEADER + row("1.0") + row("2.0")).warnings
    assert "saved job 1 as 1.0" in cause
    assert "Every row was skipped" in effect
    assert bring(HEADER + row("1") + row("1.0")).warnings == ()
