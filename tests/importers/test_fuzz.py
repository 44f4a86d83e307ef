"""Damaged samples of every format give records or a clear message, and never a traceback."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accounting.errors import InputError
from support.books import ROOT, Books, shared
from support.kube_objects import node, pod, stamp, workload
from support.saved_tables import CLEAN, SAVED_AS
from support.swf_logs import TEXT


def version(api_object, number, **metadata):
    metadata |= {
        "resourceVersion": str(number),
        "managedFields": [{"time": stamp(f"1{number}:00")}],
    }
    event = {"type": "MODIFIED", "object": api_object}
    api_object["metadata"] |= metadata
    return json.dumps(event)


WATCH = "\n".join(
    [
        version(node() | {"status": {"allocatable": {"cpu": "4"}}}, 1),
        version(node() | {"spec": {"unschedulable": True}}, 2),
        version(pod("p"), 3),
        version(pod("p", cpu="2"), 4),
        version(pod("p"), 5, deletionTimestamp=stamp("15:00"), deletionGracePeriodSeconds=0),
        version(workload(), 6),
    ]
)
SAMPLES = {
    "swf": [TEXT],
    "csv": [CLEAN],
    "jsonl": [SAVED_AS["JSON Lines"]],
    "sacct": [
        (ROOT / "tests/samples/sacct.txt").read_text(),
        "slurm/sacct-X.txt",
        "slurm/sacct-table.txt",
        "data/sacct/sarc-slurm-23.11.5.json",
    ],
    "kubernetes": ["formats/samples/k8s-pods.json", "formats/samples/kueue-workloads.json", WATCH],
    "ray": [f"formats/samples/ray-{name}.json" for name in ("tasks", "actors", "nodes")],
    "flyte": ["formats/samples/flyte-actions.jsonl"],
    **{
        format: [(ROOT / f"tests/samples/{format}.txt").read_text()]
        for format in ("pbs", "lsf", "sge", "htcondor", "jobcomp", "squeue")
    },
}
odd = st.sampled_from(
    [
        *'|,;"[]{}\n\0\\',
        "",
        "-1",
        "1e999",
        "9" * 30,
        "NaN",
        "²",
        "x" * 5000,
        "0001-01-01T00:00:00+23:00",
        "2099-12-31",
    ]
) | st.text(max_size=5)
values = odd | st.sampled_from(
    [None, True, -1, 0.5, 10**40, [], [None], [[]], {}, {"": {}}, "\ud800"]
)


def places(value):
    """Each container in a JSON value, with each of its keys."""
    keys = ()
    if isinstance(value, dict):
        keys = value
    elif isinstance(value, list):
        keys = range(len(value))
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def damaged(draw, text):
    dice = draw(st.randoms(use_true_random=False))
    if text[0] in "[{" and draw(st.integers(0, 3)):
        try:
            rows = [json.loads(text)]
        except ValueError:
            rows = list(map(json.loads, text.splitlines()))
        found = [place for row in rows for place in places(row)]
        for value in draw(st.lists(values, min_size=5, max_size=30)):
            holder, key = dice.choice(found)
            holder[key] = value
        return "\n".join(map(json.dumps, rows))
    tokens = re.split(r"([|,;:=\s]+)" if draw(st.booleans()) else r"([|,\s]+)", text)
    for value in draw(st.lists(odd, min_size=1, max_size=12)):
        tokens[dice.randrange(len(tokens))] = value
    return "".join(tokens)


@pytest.fixture
def books(tmp_path):
    with Books("sqlite://") as books:
        yield books


@pytest.mark.parametrize("format", SAMPLES)
@settings(max_examples=settings().max_examples * 2)
@given(data=st.data())
def test_a_damaged_file_gives_records_or_a_message(bring, format, data):
    sample = data.draw(st.sampled_from(SAMPLES[format]))
    text = data.draw(damaged(sample if "\n" in sample else shared(sample).read_text()))
    told = []
    try:
        done = bring(text, format=format, on_reject=told.append, replace=True)
    except InputError as error:
        told = [error]
        assert re.match(r"\S*input\b.{8}", str(told[0]))
    else:
        assert done.rejected == len(told)
        assert all(row.line > 0 and row.reason for row in told)
