"""KAI Scheduler logs, whole and trimmed: our own, and the samples of the format's notes."""

import gzip
import json
import re
import subprocess
import sys
from operator import itemgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from accounting import InputError, LedgerError, NotFoundError, why_kai
from support.books import ROOT, shared

QUOTA, RECLAIM, TOPOLOGY = "kai-quota.log", "kai-reclaim.log", "kai-topology.jsonl"
CYCLE = (ROOT / "tests/samples/kai-cycle.log").read_text()
VERDICTS = {
    "web/api": "scheduled",
    "web/batch": "over-limit",
    "lab/desk": "over-quota",
    "lab/big": "partial-gang",
    "art/huge": "no-fit",
    "art/urgent": "pipelined",
}


def sample(name):
    return shared(f"formats/samples/{name}")


@pytest.fixture
def why(tmp_path):
    """A function that saves text or bytes as a log, and diagnoses it."""

    def why(content, job=None):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return why_kai(tmp_path / "log", job)

    return why


def rows(facts, key):
    """One of the facts' lists, with each item as a tuple of its values, sorted."""
    return sorted(tuple(row.values()) for row in facts[key])


@pytest.mark.parametrize(
    ("log", "job", "verdict", "cycles", "attempts", "gang", "lines"),
    [
        (QUOTA, "research/pg-notebook-ada", "over-quota", 2, 4, None, 105),
        (QUOTA, "pg-rank-batch", "over-limit", 2, 6, 1, 105),
        (QUOTA, "pg-ctr-serve", "scheduled", 1, 1, None, 105),
        (RECLAIM, "pg-train-llm", "partial-gang", 1, 4, 2, 118),
        (RECLAIM, "pg-asr-tune", "pipelined", 1, 2, 1, 118),
        (TOPOLOGY, "pg-md-sim", "topology", 1, 3, 3, 54),
    ],
)
def test_the_verdicts(log, job, verdict, cycles, attempts, gang, lines):
    found = why_kai(sample(log), job)
    facts = found.facts
    made = sum(count["attempts"] for count in facts["outcomes"])
    assert (found.verdict, facts["cycles"], made, facts["gang"], facts["statistics"]["lines"]) == (
        verdict,
        cycles,
        attempts,
        gang,
        lines,
    )
    assert f"Verdict: {verdict}" in found.markdown
    listed = {row["job"]: row["verdict"] for row in why_kai(sample(log)).facts["jobs"]}
    assert listed.get(found.subject, "scheduled") == verdict


def test_a_quota_and_a_limit_come_with_their_figures():
    found = why_kai(sample(QUOTA), "pg-notebook-ada")
    assert found.facts["demand"] == {"cpu": 16, "memory_gb": 68.719, "gpu": 4}
    shares = {"quota": 8, "limit": None, "fair_share": 10, "allocated": 6, "requested": 10}
    assert found.facts["queue_shares"]["gpu"] == shares
    assert "quota is 8 GPUs, while 6 GPUs" in found.markdown
    scenarios = why_kai(sample(QUOTA), "pg-rank-batch").facts["scenarios"]
    assert {
        action: (counts["tried"], counts["most_victims"]) for action, counts in scenarios.items()
    } == {
        "consolidation": (2, 0),
        "preempt": (2, 0),
    }


def test_scenarios_visits_and_predicates():
    facts = why_kai(sample(RECLAIM), "pg-train-llm").facts
    assert (
        facts["demand"]["gpu"],
        facts["pod_demand"]["gpu"],
        facts["pods_tried"],
        facts["most_placed"],
        facts["victims"],
    ) == (8, 4, 2, 1, [])
    scenario_counts = itemgetter("tried", "fewest_victims", "most_victims", "solved")
    assert list(map(scenario_counts, facts["scenarios"].values())) == [
        (7, 0, 4, True),
        (1, 0, 0, False),
    ]
    assert rows(facts, "nodes") == [
        ("gpu-r01-01", "r01", 1, 1, 0),
        ("gpu-r01-02", "r01", 2, 1, 2),
        ("gpu-r02-01", "r02", 2, 2, 2),
    ]
    rack_counts = itemgetter("rack", "nodes", "visits", "rolled_back")
    assert sorted(map(rack_counts, facts["racks"])) == [("r01", 2, 3, 2), ("r02", 1, 2, 2)]
    assert rows(facts, "predicate_failures") == [
        ("node(s) had untolerated taint {maintenance: true}", 6, ["gpu-r02-02"]),
        ("node(s) had volume node affinity conflict", 2, ["gpu-r02-01"]),
    ]
    assert "no nodes with enough resources" in facts["summary"]
    facts = why_kai(sample(RECLAIM), "pg-asr-tune").facts
    assert (facts["victims"], facts["summary"]) == (["batch/sweep-c-0", "batch/sweep-c-1"], None)
    assert (rows(facts, "nodes"), facts["predicate_failures"][0]["count"]) == (
        [("gpu-r02-01", "r02", 1, 2, 0)],
        1,
    )


def test_a_log_without_visits():
    found = why_kai(sample(TOPOLOGY), "pg-md-sim")
    assert found.facts["scenarios"]["preempt"] == {
        "tried": 2,
        "fewest_victims": 1,
        "most_victims": 1,
        "solved": True,
        "filtered": {"TopologyAwareIdleGpus": 8},
    }
    assert (found.facts["most_placed"], found.facts["simulated_evictions"]) == (
        2,
        {"hgx-r03-01": 2, "hgx-r03-02": 1},
    )
    assert "hall-a, requirement example.com/rack" in found.markdown


@pytest.mark.parametrize(
    ("log", "job"), [(RECLAIM, "pg-train-llm"), (QUOTA, "pg-rank-batch"), (TOPOLOGY, "pg-md-sim")]
)
def test_renaming_changes_only_names_and_saving_changes_nothing(why, log, job):
    def renamed(text):
        names = {
            "train-llm": "zzzzz-zzz",
            "vision": "aaaaaa",
            "gpu-r01": "zzz-r77",
            "gpu-r02": "aaa-r11",
            "rank-batch": "qqqq-qqqqq",
            "ads/": "zzz/",
            "md-sim": "xx-xxx",
            "hgx": "aaa",
            "`r01`": "`r77`",
        }
        for old, new in (names | {"`r02`": "`r11`"}).items():
            text = text.replace(old, new)
        return text.replace("such as `r11`", "such as `r02`").replace("diaaaaaa", "division")

    text = sample(log).read_text()
    expected = why(text, job).markdown
    assert why(renamed(text), renamed(job)).markdown == renamed(expected)
    lines = text.splitlines(keepends=True)
    for saved in (
        gzip.compress(text.encode()),
        text.replace("\n", "\r\n").encode("utf-16"),
        re.sub(r"\x1b\[\d+m", "", text).replace("\t", " "),
        "".join(f"[pod/kai-0/scheduler] 2026-04-14T09:12:03.123456789Z {line}" for line in lines),
        text.rstrip(),
    ):
        assert why(saved, job).markdown == expected


def test_a_log_that_is_cut_is_judged_by_the_cycle_before(why):
    text = CYCLE
    again = text.replace("Ab12Cd", "second")
    found = why(text + "noise\n" + again[: again.index("Potential victim tasks:idle") + 25], "big")
    assert (found.verdict, found.facts["cycles"], found.facts["attempts"][-1]["outcome"]) == (
        "partial-gang",
        2,
        "unfinished",
    )
    assert (
        found.facts["statistics"]["unknown_lines"]
        == why(text).facts["statistics"]["unknown_lines"] + 2
    )
    scheduled = again.replace(
        "Could not allocate resources for job: <lab/big",
        "Succesfully allocated resources for job: <lab/big",
    )
    assert why(text + scheduled, "big").verdict == "scheduled"


def test_a_quiet_log_says_which_verbosity_it_needs(why):
    lines = CYCLE.splitlines(keepends=True)
    found = why(
        "".join(
            line
            for line in lines
            if re.search("Attempting to (all|rec)|Could not|Didn't|scheduling ", line)
        ),
        "big",
    )
    assert (found.verdict, "`--v=6`" in found.markdown, "`--v=5`" in found.markdown) == (
        "unexplained",
        True,
        True,
    )


def test_a_wrong_file_or_job_gets_a_clear_message(why):
    text = CYCLE
    for content, job, error, message in [
        ("id,user\n1,ada\n", None, InputError, "is no KAI Scheduler log"),
        (text, "bi", NotFoundError, "nearest jobs are lab/big"),
        (text + text.replace("lab/", "other/"), "big", LedgerError, "lab/big, other/big"),
    ]:
        with pytest.raises(error, match=message):
            why(content, job)


def test_further_reasons_are_offered_by_keyword_and_by_flag(cli):
    log = ROOT / "tests/samples/kai-cycle.log"
    assert "And 1 more, which `reasons=` shows." in why_kai(log, "big", reasons=1).markdown
    output = cli("why", "--kai-log", log, "big", "--reasons=1").output
    assert "And 1 more, which `--reasons` shows." in output


def test_the_command_reads_standard_input_and_needs_no_database(tmp_path):
    command = [
        sys.executable,
        "-m",
        "accounting",
        "why",
        "--kai-log",
        "-",
        "big",
        "--format=json",
        "--out=x.json",
    ]
    done = subprocess.run(command, input=CYCLE, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, "r1 2, r2 1" in done.stderr) == (0, True)
    assert [json.loads(path.read_text())["verdict"] for path in tmp_path.iterdir()] == [
        "partial-gang"
    ]


@given(markup=st.text(st.sampled_from("<b|\\`*_[]()!&#~\x07"), min_size=1, max_size=8))
def test_names_stay_text_in_the_markdown(why, markup):
    def shape(markdown):
        tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
        inline = [child for token in tokens for child in token.children or ()]
        words = "".join(child.content for child in inline)
        return [
            token.type for token in (*tokens, *inline) if token.type not in ("text", "code_inline")
        ], words

    text = CYCLE
    plain, _ = shape(why(text, "big").markdown)
    kinds, words = shape(
        why(re.sub("n-r2-9|lab|taint", lambda match: match[0] + markup, text), "big").markdown
    )
    assert kinds == plain
    assert words.count("n-r2-9" + markup.replace("\x07", r"\x07")) == 2


def test_a_queue_with_a_display_name_still_shows_its_share(why):
    log = sample(QUOTA).read_text().replace("result for queue <ads>", "result for queue <Ads>")
    found = why(log, "pg-rank-batch")
    assert found.facts["queue_shares"]["gpu"]["limit"] == 6
    assert "would pass its fair share (GPUs)" in found.markdown


def composed(*cycles):
    """A log of these cycles, each given as a list of messages."""
    return "".join(
        f"2026-04-14T09:12:03.100Z\tINFO\tx/y.go:1\t[cycle{number}] {message}\n"
        for number, cycle in enumerate(cycles)
        for message in cycle
    )


def fails(job, *between):
    """The messages of an attempt to allocate a job, in which its pod `w-0` finds no node."""
    pod = f"{job.partition('/')[0]}/w-0"
    return [
        f"Attempting to allocate job: <{job}> of queue <q>, resources: <[1000 1e9 4 2]>",
        f"Looking for best node for task - Task: <{pod}>, init requested: <[1000 1e9 2 1]>.",
        *between,
        f"Failed statement allocate for task: <{pod}>",
        f"Could not allocate resources for job: <{job}> of queue <q>",
    ]


END = "End scheduling ..."


def test_a_summary_does_not_cross_to_a_pod_of_the_same_name_in_another_namespace(why):
    summaries = [
        f"setting message for task: w-{n}, Requested topology T does not exist" for n in (0, 1)
    ]
    condition = "Updating pod group scheduling condition for b/k to (x)"
    log = composed([*fails("a/j"), *fails("b/k"), *summaries, condition, END])
    assert [why(log, job).verdict for job in "jk"] == ["no-fit", "topology"]
    assert "Name a topology that exists" in why(log, "k").markdown


def test_a_job_whose_condition_is_unchanged_still_gets_its_summary(why):
    summary = "setting message for task: w-0, 3 node(s) lack GPUs"
    assert why(composed([*fails("a/j"), summary, END]), "j").facts["summary"].endswith("lack GPUs")


def test_a_last_cycle_counts_once_its_actions_are_over(why):
    refusal = "Job: <a/j> is over capacity. Reason: q quota has reached the allowable limit of GPUs"
    cycles = [*fails("a/j"), END], fails("a/j", refusal)
    assert why(composed(*cycles), "j").verdict == "no-fit"
    assert "stops inside a cycle" in why(composed(*cycles)).markdown
    assert (
        why(composed(cycles[0], [*cycles[1], "Leaving Preempt ..."]), "j").verdict == "over-limit"
    )


def test_a_job_that_later_cycles_leave_out_may_be_gone(why):
    log = composed([*fails("a/j"), END], [*fails("b/k"), END], ["Start scheduling ...", END])
    assert [job["cycles_since"] for job in why(log).facts["jobs"]] == [2, 1]
    assert "not tried in 2 later cycles" in why(log, "j").markdown


def test_kubectls_stamps_are_found_below_a_notice(why):
    lines = composed([*fails("a/j"), END]).splitlines(keepends=True)
    log = "".join(f"2026-04-14T09:12:03.123456789Z {line}" for line in lines)
    assert why(f'Defaulted container "s" out of: s, t\n{log}$ exit\n', "j").verdict == "no-fit"


def test_a_panic_is_no_predicate_failure(why):
    line = "Predicates failed for task <a/w-0> on node <n>: reasons: taint\npanic: oops\nmain.run()"
    failures = why(composed([*fails("a/j", line), END]), "j").facts["predicate_failures"]
    assert [failure["reason"] for failure in failures] == ["taint"]


def as_json(log):
    """A text log in KAI's JSON format."""
    lines = re.findall(r"^(\S+)\tINFO\t\S+\t\[(\w+)\] (?:\[(\w+)\] )?(.*(?:\n\D.*)*)", log, re.M)
    keys = "ts", "sessionID", "action", "msg"
    return "".join(json.dumps(dict(zip(keys, line, strict=True))) + "\n" for line in lines)


SAVED = {
    "as it is": lambda log: log,
    "JSON": as_json,
    "gzip": lambda log: gzip.compress(log.encode()),
    "UTF-16": lambda log: log.replace("\n", "\r\n").encode("utf-16"),
    "colours": lambda log: re.sub(r"INFO|\[Ab12Cd\]", "\x1b[34m\\g<0>\x1b[0m", log),
    "kubectl": lambda log: re.sub("(?m)^(?=.)", "[pod/k/s] 2024-03-01T10:00:00.12345Z ", log),
    "no openings": lambda log: re.sub(r".*(Attempting|Enter|Leaving|Start sch).*\n", "", log),
    "openings end at the job": lambda log: re.sub(r"(Attempting.*?>).*", r"\1", log),
    "openings lack their middle": lambda log: re.sub(r"(Attempting to \w+)[^<]*", r"\1 ... ", log),
    "openings lack the job": lambda log: re.sub(r"(Attempting to \w+).*", r"\1 ...", log),
    "no callers": lambda log: re.sub(r"kai/file\S+\t", "", log),
    "only tags": lambda log: re.sub(r"(?m)^2024.*\t\[Ab", "[Ab", log),
    "only messages": lambda log: re.sub(r"(?m)^2024.*Cd\] (\[\w+\] )?", "", log),
    "no sessions": lambda log: log.replace("[Ab12Cd] ", ""),
    "marks of gaps": lambda log: log.replace("\n2024", "\n[...]\n2024"),
    "grep -n": lambda log: log.replace("\n2024", "\n17:2024"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_cycle_gives_its_verdicts_and_figures_however_it_was_saved_or_trimmed(why, form):
    log = SAVED[form](CYCLE)
    assert {job: why(log, job).verdict for job in VERDICTS} == VERDICTS
    assert {job["job"] for job in why(log).facts["jobs"]} == VERDICTS.keys() - {"web/api"}
    assert why(log, "urgent").facts["victims"] == ["art/draft-0", "art/draft-1"]
    facts = why(log, "big").facts
    assert (facts["gang"], facts["pods_tried"], facts["most_placed"]) == (3, 2, 1)
    assert rows(facts, "outcomes") == [("allocate", "failed", 1), ("reclaim", "failed", 1)]
    assert facts["scenarios"]["reclaim"] == {
        "tried": 2,
        "fewest_victims": 1,
        "most_victims": 3,
        "solved": True,
        "filtered": {"AccumulatedIdleGpus": 1},
    }
    assert rows(facts, "nodes") == [
        ("n-r1-1", "r1", 1, 1, 0),
        ("n-r1-2", "r1", 1, 2, 1),
        ("n-r2-1", "r2", 1, 1, 1),
    ]
    assert rows(facts, "predicate_failures") == [
        ("node(s) had a taint", 2, ["n-r2-9"]),
        ("node(s) had no free port", 1, ["n-r2-9"]),
    ]
    assert (facts["summary"], facts["statistics"]["attempts"]) == ("no node has 2 free GPUs", 7)


def test_a_job_comes_with_its_demand_and_its_queues_share(why):
    facts = why(CYCLE, "big").facts
    assert facts["demand"] == {"cpu": 12, "memory_gb": 48, "gpu": 6, "pods": 3}
    shares = {"quota": 4, "limit": None, "fair_share": 8, "allocated": 2, "requested": 8}
    assert facts["queue_shares"] == {"gpu": shares}
    assert why(CYCLE.replace("4.8e+10 6 3", "... 3"), "big").facts["demand"] == {"cpu": 12}


def test_an_outcome_counts_without_the_line_that_opens_its_attempt(why):
    reclaimed = [
        "Attempting to reclaim for job: <a/j> of queue <q>, resources: <[0 0 8 1]>",
        "Reclaimed resources for job <a/j>, evicting reclaimee tasks: <[<a/k-0>]>.",
    ]
    found = why(composed(reclaimed, ["Succesfully allocated resources for job: <a/j>"]), "j")
    assert (found.verdict, found.facts["attempts_without_opening"]) == ("scheduled", 1)
    assert "Never attempted" not in found.markdown


def test_an_outcome_of_another_action_leaves_the_open_attempt_unfinished(why):
    log = composed([fails("a/j")[0], "Didn't find a preemption strategy for job <a/j>"])
    outcomes = rows(why(log, "j").facts, "outcomes")
    assert outcomes == [("allocate", "unfinished", 1), ("preempt", "failed", 1)]


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("Can't consolidate for job: <a/j>, not enough allocatable GPUs", "no-fit"),
        ("Job: <a/j> is over capacity. Reason: q quota has reached the ...", "over-limit"),
        ("Job <a/j> would have placed the queue resources over quota", "over-quota"),
        ("Skipping preemption for job: <a/j> ...", "unexplained"),
    ],
)
def test_one_pasted_line_gives_what_it_says(why, line, verdict):
    assert why(composed([line]).rstrip(), "j").verdict == verdict


def test_solver_lines_of_another_job_do_not_go_to_the_next_outcome(why):
    for line in (
        "Scenario solved for 1 tasks out of 2 tasks to allocate for k. Victims: x/y",
        "Trying to solve scenario: Pending tasks:b/k-0 \t Recorded victim jobs: ",
        "[reclaim] Job: <b/k> is over capacity. Reason: q quota has reached the allowable limit",
    ):
        found = why(composed([line, "Didn't find a reclaim strategy for job <a/j>"]), "j")
        assert (found.verdict, found.facts["scenarios"]) == ("unexplained", {})
