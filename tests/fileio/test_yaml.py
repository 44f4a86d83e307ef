"""YAML from kubectl and Ray reads as its JSON form does."""

import json
import sys

import pytest
import yaml

from accounting import LedgerError
from accounting.fileio import yamlstream
from accounting.fileio.jsonstream import FoundObject
from support.books import ROOT, at
from support.kube_objects import hours, listed, node, outcomes, pod, typed, workload

PODS, TASKS = (ROOT / "tests/samples" / name for name in ("pods.yaml", "ray-tasks.yaml"))


@pytest.mark.parametrize("in_c", [True, False])
def test_kubectls_scalars_stay_as_they_are_written(books, bring, monkeypatch, in_c):
    if not in_c:
        monkeypatch.delattr(yaml, "CSafeLoader", raising=False)
    assert bring(PODS).format == "kubernetes"
    assert hours(books) == {"slots": 3, "cpu": 3, "memory": 4, "gpu": 4}
    assert books.ledger.show("3f6c1d52-train")[0].labels == {
        "country": "no",
        "rate": "1e3",
        "user": "007",
    }


def test_rays_ids_stay_text_and_its_times_local(books, bring):
    assert bring(TASKS, timezone="Europe/Oslo").format == "ray"
    assert hours(books) == {"slots": 2, "cpu": 2, "gpu": 0.5}
    [shown] = books.ledger.show("12e4567890123456")
    assert (shown.name, list(shown.nodes), shown.labels["job_id"]) == ("on", ["0b11"], "08000000")
    assert books.stats(shown.allocation_id)["QUEUED"][0] == at("2026-03-10 07:00")


@pytest.mark.parametrize("between", ["---\n", ""], ids=["documents", "joined"])
@pytest.mark.parametrize(
    "parts",
    [
        [listed(pod("gone"), pod("p")), listed(pod("p"), pod("q", end="11:00"))],
        [typed(pod("p")), typed(node(product="T4", heartbeat="10:00")), typed(workload())],
        [pod("p", end="09:00"), pod("q", end="10:00")],
    ],
    ids=["lists", "typed lists", "objects"],
)
def test_yaml_gives_the_ledger_that_json_does(books, bring, parts, between):
    bring("\n".join(map(json.dumps, parts)))
    expected = books.records()
    books.reset()
    done = bring(between.join(map(yaml.safe_dump, parts)))
    assert done.new >= 2
    assert books.records() == expected


def test_yaml_that_was_copied_from_markdown_loads(bring):
    assert bring(f"```yaml\n{PODS.read_text()}```\n").new == 1


def test_aliases_and_merge_keys_are_followed():
    text = "- &a {cpu: 1, gpu: 2}\n- *a\n- {<<: *a, gpu: 3}\n"
    assert [found.value for found in yamlstream.objects([text])] == yaml.safe_load(text)


def test_a_tag_makes_nothing_but_data():
    [found] = yamlstream.objects(["a: !!python/tuple [1, !!str 2]\n"])
    assert found.value == {"a": [1, "2"]}


def test_a_list_is_streamed():
    lines = iter(["items:\n", *["- name: p\n"] * 10_000, "kind: List\n"])
    assert next(yamlstream.objects(lines)) == FoundObject(line=2, value={"name": "p"})
    assert len(list(lines)) > 9000


def test_a_bad_object_is_rejected_by_its_line(books, bring):
    rejected = []
    text = yaml.safe_dump(listed(pod("bad", cpu="many"), pod("p")))
    bring(text, on_reject=rejected.append)
    assert ([row.line for row in rejected], outcomes(books)) == ([3], {"p": None})


DOUBLING = "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("l0: &l0 x\n" + DOUBLING, "aliases make the YAML over ten times as long"),
        ("a: &a [*a]\n", "line 2: an alias"),
        ("a: " + "[" * 150 + "]" * 150, "nested too deeply"),
        ("kind: Pod\n  a: b: c\n", "line 3: the YAML is broken"),
        ("kind: Pod\na: \x07\n", "control character"),
        ("items:\n- kind: Pod\n  metadata:\n    uid: p\n", "cut short"),
    ],
    ids=["blow-up", "cycle", "deep", "broken", "control", "cut"],
)
def test_bad_yaml_is_refused_with_its_cause(bring, rest, message):
    with pytest.raises(LedgerError, match=message):
        bring("apiVersion: v1\n" + rest)


def test_an_object_past_the_limit_is_refused(bring, monkeypatch):
    monkeypatch.setattr(yamlstream, "MAX_OBJECT", 5000)
    assert bring(yaml.safe_dump(listed(*(pod(str(number)) for number in range(30))))).new == 30
    with pytest.raises(LedgerError, match="line 3: an object is over"):
        bring(yaml.safe_dump(listed(pod("p", annotations={"a": "x" * 6000}))))


@pytest.mark.parametrize("path", [PODS, TASKS], ids=["kubectl", "ray"])
def test_without_pyyaml_the_message_gives_both_ways_out(bring, monkeypatch, path):
    monkeypatch.setitem(sys.modules, "yaml", None)
    with pytest.raises(LedgerError, match=r"task-accounting\[yaml\].*-o json"):
        bring(path)
