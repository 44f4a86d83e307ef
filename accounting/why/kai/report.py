"""A KAI report in Markdown. Every sentence follows from the facts."""

from accounting.model.text import counted
from accounting.why.kai.evidence import ACTIONS
from accounting.why.kai.verdict import Facts, add_verdict, demand, too_quiet
from accounting.why.markdown import Document, name, names, text

_LISTED = 50
_SHARES = {
    "quota": ">Quota",
    "limit": ">Limit",
    "fair_share": ">Fair share",
    "allocated": ">Allocated",
    "requested": ">Requested",
}
_RESOURCES = {"gpu": "GPUs", "cpu": "Cores", "memory_gb": "Memory, GB"}


def listing(facts: Facts) -> str:
    page = Document(f"Pending jobs in {name(facts['log'])}")
    rows = (
        (
            *(name(it["job"]), it["verdict"], name(it["queue"] or "?"), demand(it["demand"])),
            *(it["cycles"], text(it["last_seen"]), it["cycles_since"]),
        )
        for it in facts["jobs"]
    )
    none = "It shows no attempt, which takes `--v=3` or more."
    if facts["jobs_seen"]:
        none = f"It shows {counted(facts['jobs_seen'], 'job')}, and none is pending."
    head = "Job", "Verdict", "Queue", "Demand", ">Cycles", "Last tried", ">Cycles since"
    page.table(head, rows, none)
    if any(it["cycles_since"] for it in facts["jobs"]):
        page.say("A job that later cycles did not try may be gone.")
    if facts["last_cycle_is_cut"]:
        page.say("The log stops inside a cycle, so a job is judged by the one before, if any.")
    _statistics(page, facts)
    return str(page)


def written(facts: Facts, reasons: int) -> str:
    job, queue = name(facts["job"]), name(facts["queue"] or "?")
    page = Document(
        f"{job} was scheduled" if facts["verdict"] == "scheduled" else f"Why {job} is pending"
    )
    page.say(
        f"From {name(facts['log'])}: queue {queue},",
        f"priority {text(facts['priority'] or 'not logged')},",
        f"tried in {counted(facts['cycles'], 'cycle')}.",
    )
    for add in (add_verdict, _shares, _attempts, _scenarios, _nodes, _racks):
        add(page, facts)
    _predicates(page, facts, reasons)
    _growth(page, facts)
    _statistics(page, facts)
    return str(page)


def _shares(page: Document, facts: Facts) -> None:
    page.section("Quota and fair share")
    rows = (
        [_RESOURCES[key], *(own.get(it, "") for it in _SHARES)]
        for key, own in facts["queue_shares"].items()
    )
    page.table(
        ["Resource", *_SHARES.values()],
        (["unlimited" if it is None else it for it in row] for row in rows),
        "The log has no resource division for its queue. KAI prints one as a cycle opens, from "
        "`--v=3`.",
    )


def _attempts(page: Document, facts: Facts) -> None:
    page.section("Attempts")
    rows = (
        (
            *(it["action"], demand(it["demand"]) if it["demand"] else "", it["outcome"]),
            *(text(it["start"]), text(it["end"]), it["cycles"]),
        )
        for it in facts["attempts"]
    )
    page.table(("Action", "Demand", "Outcome", "First start", "Last end", ">Cycles"), rows)
    total = sum(it["attempts"] for it in facts["outcomes"])
    listed = sum(it["cycles"] for it in facts["attempts"])
    made = {it["action"] for it in facts["outcomes"]}
    never = [action for action in ACTIONS if action not in made]
    unopened = facts["attempts_without_opening"]
    absent = "Not in the log" if unopened else "Never attempted"
    page.say(
        f"{counted(total, 'attempt')} in all.",
        f"The table has the last {listed:,}." * (listed < total),
        f"The log lacks the opening line of {unopened:,}, so more may be missing." * bool(unopened),
        f"{absent}: {', '.join(never)}." * bool(never),
        _past_its_share(facts) if "reclaim" in never and facts["verdict"] != "scheduled" else "",
    )


def _past_its_share(facts: Facts) -> str:
    for key, own in facts["queue_shares"].items():
        held, share = own.get("allocated"), own.get("fair_share")
        if held is not None and share is not None and held + facts["demand"].get(key, 0) > share:
            return (
                f"With this job the queue would pass its fair share ({_RESOURCES[key]}), and KAI "
                "then leaves reclaim out with no message."
            )
    return ""


def _scenarios(page: Document, facts: Facts) -> None:
    page.section("Scenarios")
    rows = (
        (
            *(action, it["tried"], it["fewest_victims"], it["most_victims"]),
            "yes" if it["solved"] else "no",
            ", ".join(f"{name(by)} {n:,}" for by, n in it["filtered"].items()),
        )
        for action, it in facts["scenarios"].items()
    )
    head = "Action", ">Tried", ">Fewest victims", ">Most victims", "Any solved", "Filtered out"
    page.table(head, rows, f"None.{too_quiet(facts, 5)}")


def _nodes(page: Document, facts: Facts) -> None:
    page.section("Nodes")
    nodes, evictions = facts["nodes"], facts["simulated_evictions"]
    if nodes:
        page.say(f"{counted(len(nodes), 'node')} visited. Evictions in a visit are only simulated.")
        rows = (
            (
                *(name(it["node"]), it["rack"] and name(it["rack"])),
                *(it["visits"], it["most_victims"], it["rolled_back"]),
            )
            for it in nodes[:_LISTED]
        )
        page.table(("Node", "Rack", ">Visits", ">Most victims", ">Rolled back"), rows)
    else:
        release = " KAI logs them only before 0.14.3." * bool(evictions)
        page.say(f"No visits.{release}{too_quiet(facts, 6)}")
        most = list(evictions.items())[:_LISTED]
        page.table(("Node", ">Simulated evictions"), ((name(node), n) for node, n in most))
    page.more(len(nodes or evictions) - _LISTED)


def _racks(page: Document, facts: Facts) -> None:
    page.section("Racks")
    rows = (
        (name(it["rack"]), it["nodes"], it["visits"], it["rolled_back"]) for it in facts["racks"]
    )
    none = "No visited node has a part like `r02` in its name." if facts["nodes"] else "No visits."
    page.table(("Rack", ">Nodes", ">Visits", ">Rolled back"), rows, none)


def _predicates(page: Document, facts: Facts, most: int) -> None:
    page.section("Predicate failures")
    failures = facts["predicate_failures"]
    rows = ((text(it["reason"]), it["count"], names(it["nodes"])) for it in failures[:most])
    none = f"None for its pods.{too_quiet(facts, 6)}"
    page.table(("Reason", ">Count", "For example on"), rows, none)
    page.more(len(failures) - most, "--reasons")


def _growth(page: Document, facts: Facts) -> None:
    page.section("Scenario growth")
    if not facts["growth"]:
        page.say(f"No scenario is logged for it.{too_quiet(facts, 5)}")
    for action, it in facts["growth"].items():
        page.say(
            f"The latest {action} attempt with scenarios tried {it['scenarios']:,},",
            f"placed {counted(it['placed'], 'pod')} together, and ended as {it['outcome']}.",
        )
        rows = (
            (end, names(own["pending"], 3), len(own["victims"]), names(own["victims"], 3))
            for end, own in (("first", it["first"]), ("last", it["last"]))
        )
        page.table(("Scenario", "Pending pods", ">Victims", "Potential victims"), rows)


def _statistics(page: Document, facts: Facts) -> None:
    page.section("Parse statistics")
    it = facts["statistics"]
    lines = [
        f"Lines read: {it['lines']:,}. Messages recognised: {it['recognised']:,}.",
        f"Other messages: {it['other_messages']:,}. Unknown lines: {it['unknown_lines']:,}.",
        f"Attempts found, for all jobs: {it['attempts']:,}.",
        f"Kinds: {', '.join(f'{kind} {n:,}' for kind, n in it['kinds'].items()) or 'none'}.",
    ]
    if "lines_attributed" in facts:
        lines[0] += f" Of those, in this job's attempts: {facts['lines_attributed']:,}."
    if it["damage"]:
        lines.append(f"The reading stopped early: {text(it['damage'])}.")
    page.bullets(lines)
