"""The JSON form of an event. The reader, the schema and the recorder's methods must agree."""

import inspect
import json
import re
from typing import get_args

import pytest
from jsonschema import Draft202012Validator

from accounting import Ledger, Recorder
from accounting.model.measurements import QUANTITIES_BY_ANY_NAME
from accounting.recording.wire import json_schema
from accounting.recording.wire.decoding import COMMON_KEYS, FORMS, decode_event
from accounting.recording.wire.translating import Translator
from support.books import ROOT, at
from support.wire import event, on_the_day

SCHEMA = json.loads(json_schema())
VALIDATOR = Draft202012Validator(SCHEMA)
NOT_EVENTS = {"backlog", "bind", "close", "flush"}

DESCRIPTION = {
    "username": "ada",
    "resource_pool": "gpu",
    "slots": 0.5,
    "resources": {"cpu": 4, "gpu:a100": 0.5},
    "project": "speech",
    "labels": {"tier": "batch", "priority": 3},
    "task_id": "t",
    "parent_id": "p",
    "name": "train",
    "nodes": ["n1", "n2"],
}
TEN = on_the_day("10:00")
FULL_EVENTS = [
    event("queued", id="a", **DESCRIPTION),
    event("allocated", id="a", start_time=TEN, **DESCRIPTION),
    event("released", id="a", outcome="completed", start_time=TEN, used={"cpu_seconds": 1.5}),
    event("measured", id="a", used={"peak_memory": 2, "gpu_utilisation": None}, final=True),
    event("blocked", id="a", reason="delay", until=TEN),
    event("eligible", id="a"),
    event("restored", id="a", request_time=TEN, start_time=TEN, running=True, **DESCRIPTION),
    event("phase", id="a", event_type="IMAGEPULL", start_time=TEN, end_time=TEN),
    event("heartbeat", version=1, member="w1"),
    event("recover", recorder="0123456789abcdef", clock=TEN),
    event("clock_set_back"),
    event("capacity", resource_pool="gpu", slots=8, resources={"gpu": 8}),
]
# Each is tried under every key. They lie on both sides of each limit that a schema can state.
VALUES = [
    *(None, True, False, "", " ", "text", "1", " Queued", "heartbeat", "unknown"),
    *("f" * 15, "f" * 16, "F" * 16, "x" + "f" * 15, "f" * 16 + "\n"),
    *("x" * length for length in (64, 65, 200, 201, 255, 256, 4096, 4097)),
    *(0, 1, 1.0, 2, -1, 0.5, 10**9, 10**9 + 1, 1709287200.5, 1709287200000, 10**30),
    *(TEN, "2024-03-01t10:00:00.123456789z", "2024-03-01 11:00:00+01:00"),
    *("2024-03-01T10:00:00", "2024-03-01", "2024-03-01T10:00Z", "2024-03-01T10:00:00+0100"),
    *("0001-01-01T00:00:00Z", "0000-12-31T19:03:58-04:56", "9999-12-31T23:59:59Z"),
    *([], ["n"], [""], [1], [None], [["n"]], ["n" * 256], {}),
    *({"a": value} for value in (1, -1, 10**18, 10**18 + 1, "", "b", "b" * 256, None, True, [])),
    *({name: 1} for name in ("", "a=b", "a:b", "a:", ":b", "Slots", "slots:a", "slotsy")),
    *({"k" * length: 1} for length in (255, 256, 320, 321)),
    *({f"k{number}": 1 for number in range(count)} for count in (256, 257)),
    *({name: value} for name in QUANTITIES_BY_ANY_NAME for value in (None, "1", -1, 1, 1.5)),
    *({name: each.limit + 1} for name, each in QUANTITIES_BY_ANY_NAME.items()),
]


@pytest.fixture
def calls_of(tmp_path):
    """A function that gives the checked calls of a JSON value. It needs no database."""
    with Ledger(tmp_path / "unused.db", clock=lambda: at("12:00")) as ledger:
        translator = Translator(ledger.recorder())
        yield lambda value: translator.calls_of(decode_event(value))


def fault_in(calls_of, value):
    """Why the reader refuses a value, or `None`."""
    try:
        calls_of(value)
    except ValueError as error:
        return str(error)
    return None


def keywords_of(method):
    """The names that a recorder's method takes, with those of its `**description`."""
    names = set()
    for parameter in inspect.signature(method).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            [keywords] = get_args(parameter.annotation)
            names |= keywords.__optional_keys__
        else:
            names.add(parameter.name)
    return names - {"self", "at"}


def keys_in_schema(definition_name):
    definition = SCHEMA["$defs"][definition_name]
    keys = set(definition.get("properties", ()))
    if "$ref" in definition:
        keys |= keys_in_schema(definition["$ref"].removeprefix("#/$defs/"))
    return keys


def test_the_schema_is_a_valid_schema_and_the_command_prints_it(cli):
    Draft202012Validator.check_schema(SCHEMA)
    printed = cli("record", "--json-schema")
    assert (printed.status, json.loads(printed.output)) == (0, SCHEMA)


def test_every_call_of_the_recorder_is_an_event_with_the_same_arguments():
    calls = {name for name in vars(Recorder) if not name.startswith("_")} - NOT_EVENTS
    calls.add("clock_set_back")  # A recorder sends that by itself.
    assert calls == set(FORMS) == set(SCHEMA["properties"]["event"]["enum"])
    assert calls == {example["event"] for example in FULL_EVENTS}
    assert set(COMMON_KEYS) == set(SCHEMA["properties"])
    for example in FULL_EVENTS:
        call = example["event"]
        keywords = keywords_of(getattr(Recorder, call, lambda: None))
        assert keywords == {*FORMS[call].required, *FORMS[call].optional}, call
        assert keywords == keys_in_schema(call), call
        assert keywords == set(example) - set(COMMON_KEYS), call


@pytest.mark.parametrize("example", FULL_EVENTS, ids=lambda example: example["event"])
def test_the_schema_and_the_reader_take_the_same_events(calls_of, example):
    assert VALIDATOR.is_valid(example)
    changed = [{key: example[key] for key in example if key != left_out} for left_out in example]
    changed += [{**example, key: value} for key in example for value in VALUES]
    for other in [*FULL_EVENTS, {"usernme": "ada"}]:
        for key in other.keys() - example.keys():
            changed += [{**example, key: other[key]}, {**example, key: None}]
    for value in [example, *changed, *VALUES]:
        fault = fault_in(calls_of, value)
        if fault and fault.startswith("started is a zero time"):
            continue  # The schema's description says that it cannot tell.
        assert VALIDATOR.is_valid(value) == (fault is None), (value, fault)


@pytest.mark.parametrize(
    ("written", "micros"),
    [
        ("2024-03-01T10:00:00Z", 1_709_287_200_000_000),
        ("2024-03-01T11:30:00.5+01:30", 1_709_287_200_500_000),
        ("2024-03-01t10:00:00.123456789z", 1_709_287_200_123_456),
        ("2024-03-01T10:00:00.999999999-00:00", 1_709_287_200_999_999),
        (1_709_287_200, 1_709_287_200_000_000),
        (1_709_287_200.123456, 1_709_287_200_123_456),
        # Go's zero time: as it is, in zones east and west of Greenwich, and from `Unix()`.
        ("0001-01-01T00:00:00Z", None),
        ("0001-01-01T00:53:28+00:53", None),
        ("0000-12-31T19:03:58-04:56", None),
        (-62_135_596_800, None),
        (0, None),
    ],
)
def test_a_time_is_rfc_3339_or_unix_seconds(calls_of, written, micros):
    [call] = calls_of(event("capacity", at=written, resource_pool="gpu", slots=1))
    _pool, since, _slots, _resources = call.arguments
    assert since == micros


def test_one_life_of_a_master_is_one_recorder_however_its_start_is_written(calls_of):
    def recorder(**keys):
        [call] = calls_of({**event("heartbeat"), **keys})
        return call.by

    same = [{}, {"started": 1_709_283_600}, {"started": "2024-03-01T10:00:00+01:00"}]
    same += [{"member": ""}, {"member": None}, {"version": 1}]
    assert len({recorder(**keys) for keys in same}) == 1
    others = [{}, {"started": 1_709_283_600.000001}, {"member": "w1"}, {"source": "test"}]
    assert len({recorder(**keys).id for keys in others}) == 4


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"at": None}, "at is missing or null"),
        ({"at": 1_709_287_200_000}, "milliseconds"),
        ({"at": "1709287200"}, "Unix seconds with no quotes"),
        ({"at": "2024-03-01T10:00:00"}, "at has no time zone"),
        ({"at": "2024-02-30T10:00:00Z"}, "no such time"),
        ({"at": "2024-03-03T10:00:00Z"}, "more than a day ahead"),
        ({"started": "2024-03-03T10:00:00Z"}, "started is 2024-03-03"),
        ({"started": "0001-01-01T00:00:00Z"}, "started is a zero time"),
        ({"version": 2, "event": "resized"}, "reads only version 1"),
        ({"event": "close"}, 'there is no event "close"'),
        ({"usernme": "ada"}, 'queued has no key "usernme"'),
        ({"id": 7}, "id must be a string, not a number"),
        ({"nodes": {"n1": 1}}, "nodes must be an array, not an object"),
        ({"resources": {"cpu": "4"}}, '"cpu" in resources must be a number, not a string'),
        ({"source": "a\0b"}, "source holds"),
        ({"member": "\ud800"}, "member holds"),
    ],
)
def test_a_refusal_names_the_key_and_the_cause(calls_of, keys, cause):
    assert cause in fault_in(calls_of, {**event("queued", id="a"), **keys})


def test_the_manuals_events_are_valid_and_are_recorded(books):
    page = (ROOT / "docs/events.md").read_text()
    lines = "".join(re.findall(r"^```json\n(.*?)^```", page, re.MULTILINE | re.DOTALL)).splitlines()
    for text in lines:
        VALIDATOR.validate(json.loads(text))
    books.set("2026-03-02 00:00")
    summary = books.ledger.record(lines)
    assert (summary.recorded, summary.rejected) == (len(lines), 0)
    books.ledger.aggregate_day()
    assert books.day("2026-03-01")["username", "ada"] == 2 * 3_600
