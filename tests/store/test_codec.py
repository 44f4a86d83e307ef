"""The stored form of records and spool lines: complete, fixed, and readable by later releases."""

import json
import zlib

import msgspec
import pytest
from msgspec.structs import replace

from accounting.model.allocation import OPEN, Allocation, Phase
from accounting.model.calls import Call
from accounting.model.description import Description
from accounting.model.events import (
    Claim,
    DeclaredOver,
    Facts,
    Involvement,
    ReportedOutcome,
    ReportedTime,
    StartAtRelease,
)
from accounting.model.life import RecorderIdentity
from accounting.model.measurements import Measurements
from accounting.model.observations import Observations
from accounting.model.record import Record
from accounting.model.statements import Extra, Imported
from accounting.store import codec, schema
from accounting.store.codec import arrays, facts, observed, spool_lines, stated

# Every field is given, and differs from its default and from the others of its type.
DESCRIPTION = Description(
    username="ada",
    resource_pool="gpu",
    project="vision",
    slots=2,
    resources='{"cpu":8}',
    labels='{"a":"b"}',
    task_id="task",
    parent_id="parent",
    name="träin",
    nodes='["n1"]',
)
USED = Measurements(cpu_time=90, peak_memory=91, gpu_utilisation=92, energy=93, time_limit=94)
OBSERVED = Observations(used=USED, gpus_measured=96, eligible=97, blocked_by="gate")
ALLOCATION = Allocation(
    description=DESCRIPTION,
    request=10,
    grant=11,
    start=12,
    end=13,
    seen=14,
    granted=True,
    ending=OPEN,
    outcome="done",
    suspended=15,
    slots_are_cpus=True,
    used=USED,
    eligible=95,
    blocked_by="hold",
)
PHASE = Phase(event_type="PULL", start=20, end=21)
EXTRA = Extra(
    phases=(PHASE,),
    reason="Priority",
    scope="Pod/ml",
    cut_start=True,
    cut_end=True,
    alive_until=30,
    wait_unknown=True,
    recorded=True,
    slots_assumed=True,
    start_assumed=True,
)
PART = Imported(allocation=ALLOCATION, detail=1, as_of=40)
IMPORTED = Imported(allocation=ALLOCATION, detail=2, as_of=41, extra=EXTRA, parts=(PART,))
INVOLVEMENT = Involvement(
    member="@w", granted=True, advanced=80, restored=79, seen=81, watchers=("r3@w",)
)
FACTS = Facts(
    request=50,
    grant=ReportedTime(at=51, recorder_made=52),
    start=53,
    started_at_grant=54,
    found_running=ReportedTime(at=55, recorder_made=56),
    granted=True,
    end=57,
    outcome=ReportedOutcome(at=58, text="failed"),
    declared_over=DeclaredOver(at=59, recovered_by=60, last_event=61),
    seen=62,
    last_request=63,
    last_restore=64,
    claims=(Claim(field="slots", kind=1, at=65, value=66),),
    disputed=True,
    phases=(PHASE,),
    watchers=("r1", "r2"),
    start_at_release=StartAtRelease(released=67, start=68),
    members=(INVOLVEMENT,),
)
RECORD = Record(allocation=ALLOCATION, recorded=FACTS, imported=IMPORTED, observed=OBSERVED)
RECORDER = RecorderIdentity(id="r1", source="prod", made=70)
CALL = Call(by=RECORDER, made=71, kind="queued", arguments=["a", 72, {"username": "ada"}])

ALLOCATION_JSON = (
    r'[["ada","gpu","vision",2,"{\"cpu\":8}","{\"a\":\"b\"}","task","parent","träin","[\"n1\"]"],'
    '10,11,12,13,14,true,0,"done",15,true,[90,91,92,93,94],95,"hold"]'
)

# Each class of the model that is stored, as an example of it, and the type that stores it.
STORED_AS = [
    (DESCRIPTION, stated.StoredDescription),
    (ALLOCATION, stated.StoredObservedAllocation),
    (USED, observed.StoredMeasurements),
    (OBSERVED, observed.StoredObservations),
    (PHASE, arrays.StoredPhase),
    (EXTRA, stated.StoredExtra),
    (IMPORTED, stated.StoredImported),
    (FACTS, facts.StoredFacts),
    (FACTS.grant, facts.StoredReportedTime),
    (FACTS.outcome, facts.StoredOutcome),
    (FACTS.declared_over, facts.StoredDeclaredOver),
    (FACTS.claims[0], facts.StoredClaim),
    (FACTS.start_at_release, facts.StoredStartAtRelease),
    (INVOLVEMENT, facts.StoredInvolvement),
    (RECORDER, spool_lines.StoredRecorder),
    (CALL, spool_lines.StoredCall),
]


def defaults_of(kind):
    """Each field of a Struct or a named tuple, with its default or `NODEFAULT`."""
    if issubclass(kind, msgspec.Struct):
        return {field.name: field.default for field in msgspec.structs.fields(kind)}
    return {name: kind._field_defaults.get(name, msgspec.NODEFAULT) for name in kind._fields}


def round_trip(record):
    return codec.from_row(codec.to_row("prod", "a", record).values())


@pytest.mark.parametrize(
    ("example", "stored_type"), STORED_AS, ids=[stored.__name__ for _, stored in STORED_AS]
)
def test_every_field_of_the_model_has_a_stored_place(example, stored_type):
    defaults = defaults_of(type(example))
    assert defaults.keys() == defaults_of(stored_type).keys()
    left_out = [name for name, default in defaults.items() if getattr(example, name) == default]
    assert not left_out, "give these a value in this file's examples, for the round trips to check"


def test_every_field_comes_back_from_the_json():
    assert defaults_of(Record).keys() == {"allocation", "recorded", "imported", "observed"}
    assert round_trip(RECORD) == RECORD


def test_every_field_of_a_plain_statement_comes_back_from_the_columns_alone():
    record = Record(allocation=ALLOCATION, recorded=None, imported=PART)
    row = codec.to_row("prod", "a", record)
    assert (row.stated, row.facts) == (None, None)
    assert round_trip(record) == record


def test_the_rows_have_the_columns_of_their_tables():
    assert list(defaults_of(codec.RecordRow)) == schema.records.c.keys()
    assert list(defaults_of(codec.PhaseRow)) == schema.phases.c.keys()


def test_each_value_is_stored_in_its_column():
    record = replace(RECORD, recorded=Facts(seen=62, watchers=("r1", "r2")))
    assert msgspec.structs.asdict(codec.to_row("prod", "a", record)) == {
        "allocation_id": "a",
        "source": "prod",
        "username": "ada",
        "resource_pool": "gpu",
        "project": "vision",
        "slots_nano": 2,
        "resources": '{"cpu":8}',
        "labels": '{"a":"b"}',
        "task_id": "task",
        "parent_id": "parent",
        "name": "träin",
        "nodes": '["n1"]',
        "request_us": 10,
        "grant_us": 11,
        "start_us": 12,
        "end_us": 13,
        "seen_us": 14,
        "granted": True,
        "ending": 0,
        "outcome": "done",
        "suspended_us": 15,
        "slots_are_cpus": True,
        "detail": 2,
        "as_of_us": 41,
        "wait_end_us": 11,
        "held_until_us": 13,
        "hold_class": codec.LIVE,
        "watchers": "r1 r2",
        "stated": (
            f"[{ALLOCATION_JSON},2,41,"
            '[[["PULL",20,21]],"Priority","Pod/ml",true,true,30,true,true,true,true],'
            f"[[{ALLOCATION_JSON},1,40,null,[]]]]"
        ),
        "facts": '{"seen":62,"watchers":["r1","r2"]}',
        "cpu_used_us": 90,
        "peak_memory_nano": 91,
        "gpu_utilisation_nano": 92,
        "energy_milli": 93,
        "time_limit_us": 94,
        "eligible_us": 95,
        "blocked_by": "hold",
        "observed": '[[90,91,92,93,94],96,97,"gate"]',
    }


def test_a_statement_with_no_observations_is_stored_as_format_0001_reads_it():
    plain = replace(ALLOCATION, used=None, eligible=None, blocked_by=None)
    text = codec.encode_stated(replace(PART, allocation=plain))
    assert text.endswith(',10,11,12,13,14,true,0,"done",15,true],1,40,null,[]]')
    assert codec.decode_stated(text).allocation == plain


def test_facts_in_full_have_each_value_under_its_key():
    text = (
        '{"request":50,"grant":[51,52],"start":53,"started_at_grant":54,'
        '"found_running":[55,56],"granted":true,"end":57,"outcome":[58,"failed"],'
        '"closure":[59,60,61],"seen":62,"last_request":63,"last_restore":64,'
        '"claims":[["slots",1,65,66]],"disputed":true,"phases":[["PULL",20,21]],'
        '"watchers":["r1","r2"],"start_at_release":[67,68],'
        '"members":[["@w",true,80,79,81,["r3@w"]]]}'
    )
    assert codec.encode_facts(FACTS) == text
    assert codec.decode_facts(text) == FACTS
    row = replace(codec.to_row("prod", "a", RECORD), facts=text)  # As release 0001 stored it.
    assert codec.from_row(row.values()) == RECORD


@pytest.mark.parametrize(
    ("flag", "place"),
    [
        ("cut_start", 3),
        ("cut_end", 4),
        ("wait_unknown", 6),
        ("recorded", 7),
        ("slots_assumed", 8),
        ("start_assumed", 9),
    ],
)
def test_each_flag_of_a_statement_keeps_its_place(flag, place):
    imported = replace(PART, extra=Extra(**{flag: True}))
    record = Record(allocation=ALLOCATION, recorded=None, imported=imported)
    _allocation, _detail, _as_of, extra, _parts = json.loads(codec.to_row("s", "a", record).stated)
    assert [number for number, value in enumerate(extra) if value is True] == [place]
    assert round_trip(record) == record


def test_facts_that_have_their_default_are_left_out():
    record = Record(allocation=ALLOCATION, recorded=Facts(seen=1), imported=None)
    assert codec.to_row("prod", "a", record).facts == '{"seen":1}'
    assert round_trip(record) == record


def test_json_that_lacks_the_last_fields_gives_their_defaults():
    shorter = f'[{ALLOCATION_JSON},1,40,[[],"Priority"],[]]'
    row = replace(codec.to_row("prod", "a", RECORD), stated=shorter, facts='{"closure":[1,2]}')
    record = codec.from_row(row.values())
    assert record.imported == replace(PART, extra=Extra(reason="Priority"))
    assert record.recorded == Facts(declared_over=DeclaredOver(at=1, recovered_by=2))


@pytest.mark.parametrize("text", ['{"unknown":1}', '{"closure":[1,2,3,4]}', '{"seen":"noon"}'])
def test_json_that_would_lose_something_in_decoding_is_refused(text):
    with pytest.raises(msgspec.ValidationError):
        codec.decode_facts(text)


def test_a_spool_line_is_a_checksum_and_the_call():
    text = b'[["r1","prod",70],71,"queued",["a",72,{"username":"ada"}]]'
    line = b"%08x %b\n" % (zlib.crc32(text), text)
    assert codec.encode_spool_line(CALL) == line
    assert codec.decode_spool_line(line) == CALL


def test_a_damaged_spool_line_gives_no_call():
    line = codec.encode_spool_line(CALL)
    no_call = b"%08x []\n" % zlib.crc32(b"[]")
    for damaged in (line.replace(b"ada", b"eve"), line[:-5], line[3:], no_call, b"\n"):
        assert codec.decode_spool_line(damaged) is None


def test_a_spool_header_holds_how_much_was_delivered():
    header = b"task-accounting spool 1 000000000000123\n"
    assert codec.encode_spool_header(123) == header
    assert codec.decode_spool_header(header) == 123
    assert codec.decode_spool_header(header.replace(b" 1 ", b" 2 ")) is None


def test_the_conditional_write_of_postgresql_leaves_only_the_observations_alone(pg_books):
    [source] = pg_books.sql("SELECT prosrc FROM pg_proc WHERE proname = 'accounting_swap'")[0]
    columns = [column.name for column in schema.records.c if not column.primary_key]
    assert [name for name in columns if f" {name} = it.{name}" not in source] == [
        *("cpu_used_us", "peak_memory_nano", "gpu_utilisation_nano", "energy_milli"),
        *("time_limit_us", "eligible_us", "blocked_by", "observed"),
    ]
