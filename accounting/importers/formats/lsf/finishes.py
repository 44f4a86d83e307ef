"""Reads a JOB_FINISH record, which LSF writes for each run of a job that ends.

Errors call the fields as lsb.acct(5) does. All releases have those up to `maxRSwap`.
"""

import re

from msgspec import Struct, field

from accounting.importers.formats.logged_use import figure
from accounting.importers.formats.lsf.records import Fields, HostSlots, RecordEndedError

# From `runLimit` to `runTime`. What lies before has a layout that differs between releases.
_SHAPE_OF_RUN_LIMIT_ON = "nnnttntnntnntn"
_GPU_MODELS = re.compile(r'GPU_MODELS=""(?P<models>[^"]*+)""')
_IN_BRACES = re.compile(r"\{[^{}]*+\}")


class Finish(Struct, gc=False, kw_only=True):
    """What the record says. Times are instants, and a negative figure is unknown."""

    field_count: int
    job: int
    index: int  # In its array. It is 0 for a plain job, and -1 where `index_ranges` has them.
    user: str
    queue: str
    project: str
    name: str
    submit: int
    begin: int | None  # It asked not to start before this.
    start: int | None
    end: int
    processors: int  # The least that it asked for.
    tasks: list[HostSlots]
    requirement: str
    dependency: str
    status: int
    user_seconds: float
    system_seconds: float
    largest_process_kib: float
    peak_memory_kib: float

    # Older releases lack some or all of these.
    reservation: str = ""
    exit_info: int = 0
    options2: int = 0
    last_resize: int | None = None
    run_limit_seconds: float = -1
    run_seconds: int = 0
    slots: list[HostSlots] = field(default_factory=list)
    ineligible_seconds: int = -1
    index_ranges: list[range] = field(default_factory=list)
    requeue: int | None = None
    gpu_models: frozenset[str] = frozenset()
    has_bad_later_field: bool = False

    @property
    def ran_from(self) -> int | None:
        """The start of its hold. It is `None` if it never had a host."""
        return self.start if self.tasks else None


def read_finish(fields: Fields) -> Finish:
    """Read the record. Raises `ValueError` if a field that every release has is at fault."""
    finish = _read_first_fields(fields)
    try:
        _read_fields_of_lsf_7(fields, finish)
        _read_fields_of_lsf_9(fields, finish)
        _read_fields_of_lsf_10(fields, finish)
    except RecordEndedError:
        pass
    except ValueError:
        finish.has_bad_later_field = True
    return finish


def _read_first_fields(fields: Fields) -> Finish:
    end = fields.required_time("event time")
    job = fields.count("jobId")
    fields.skip(2)
    processors = fields.whole("numProcessors")
    submit = fields.required_time("submitTime")
    begin = fields.time("beginTime")
    fields.skip(1)
    start = fields.time("startTime")
    user = fields.text("userName")
    queue = fields.text("queue")
    requirement = fields.text("resReq")
    dependency = fields.text("dependCond")
    while fields.next_is_text():  # Commands and files. Some forks of OpenLava have one more.
        fields.skip(1)
    fields.skip(fields.count("numAskedHosts"))
    tasks = fields.hosts(fields.count("numExHosts"), "execHosts")
    status = fields.count("jStatus")
    fields.skip(1)
    name = fields.text("jobName")
    fields.text("command")
    user_seconds = figure(fields.as_written("ru_utime"))
    system_seconds = figure(fields.as_written("ru_stime"))
    largest_process_kib = figure(fields.as_written("ru_maxrss"))
    fields.skip(16)
    fields.text("mailUser")
    project = fields.text("projectName")
    fields.skip(2)
    fields.text("loginShell")
    if fields.next_is_text():  # OpenLava has no `timeEvent`.
        fields.skip(1)
    index = fields.whole("idx")
    peak_memory_kib = figure(fields.as_written("maxRMem"))
    fields.as_written("maxRSwap")
    return Finish(
        field_count=len(fields),
        job=job,
        index=index,
        user=user,
        queue=queue,
        project=project,
        name=name,
        submit=submit,
        begin=begin,
        start=start,
        end=end,
        processors=max(processors, 0),
        tasks=tasks,
        requirement=requirement,
        dependency=dependency,
        status=status,
        user_seconds=user_seconds,
        system_seconds=system_seconds,
        largest_process_kib=largest_process_kib,
        peak_memory_kib=peak_memory_kib,
    )


def _read_fields_of_lsf_7(fields: Fields, finish: Finish) -> None:
    fields.skip(2)
    if fields.next_is_number():
        raise RecordEndedError("the fields that a fork of OpenLava has added are not read")
    finish.reservation = fields.text("rsvId")
    fields.skip(3)
    finish.exit_info = fields.whole("exitInfo")
    fields.skip(9)
    finish.options2 = fields.whole("options2")
    fields.skip(1)
    finish.last_resize = fields.time("lastResizeTime")


def _read_fields_of_lsf_9(fields: Fields, finish: Finish) -> None:
    fields.skip_to(_SHAPE_OF_RUN_LIMIT_ON)
    # The manual lists `options3` first, but real logs have it second.
    finish.run_limit_seconds = figure(fields.as_written("runLimit"))
    fields.skip(2)
    # It includes what the queue and `bsub -gpu` have added.
    finish.requirement = fields.text("effectiveResReq").strip() or finish.requirement
    fields.skip(9)
    finish.run_seconds = fields.whole("runTime")
    fields.skip(1)
    fields.skip(2 * fields.count("num_network"))
    fields.skip(6)
    finish.slots = fields.hosts(fields.count("numAllocSlots"), "allocSlots")


def _read_fields_of_lsf_10(fields: Fields, finish: Finish) -> None:
    finish.ineligible_seconds = fields.whole("ineligiblePendTime")
    finish.index_ranges = [_index_range(fields) for _ in range(fields.count("indexRangeCnt"))]
    finish.requeue = fields.time("requeueTime")
    finish.gpu_models = _gpu_models(fields.rest())


def _index_range(fields: Fields) -> range:
    first = fields.count("indexRangeStart")
    last = fields.count("indexRangeEnd")
    step = fields.count("indexRangeStep")
    return range(first, last + 1, step or 1)


def _gpu_models(last_fields: list[str]) -> frozenset[str]:
    """The models in the hosts' GPU records, where one is written as `TeslaV100-12288{0[0]}`."""
    models = set()
    for listed in _GPU_MODELS.findall(" ".join(last_fields)):
        for model_and_memory in _IN_BRACES.split(listed):
            model, _, _memory = model_and_memory.rpartition("-")
            if model:
                models.add(model)
    return frozenset(models)
