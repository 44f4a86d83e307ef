"""What a job held, or while it waited, what it asked for."""

from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

from accounting.importers.formats.htcondor.classad import ClassAd
from accounting.importers.items import Item, Note

MIB_IN_A_GIB = 1024

_PARALLEL_UNIVERSES = (8, 11)  # The first is that of MPI, which the second replaced.

_UNKNOWN_CPUS = Note("Jobs whose ads do not say how many CPUs they held, and which count 1: {}.")
_UNKNOWN_AMOUNT = (
    "Jobs with no {0}Provisioned, whose Request{0} cannot be worked out afterwards, so that it "
    "is not counted: {{}}."
)


class Slots(NamedTuple):
    """The slots of one run together."""

    number: int  # More than 1 only in the parallel universe.
    resources: dict[str, int | Fraction]
    cpus_assumed: bool


def slots_of(ad: ClassAd, notes: list[Item], *, were_held: bool) -> Slots:
    """The resources that a job was given if it `were_held`, and otherwise those that it requested.

    Adds to `notes` where a hold has an amount that cannot be told.
    """
    cpus = _amount(ad, "Cpus", were_held=were_held)
    if cpus is None and were_held:
        cpus = _first_known(ad, "MachineAttrCpus0")
        if cpus is None:
            notes.append(_UNKNOWN_CPUS)
    memory = _amount(ad, "Memory", were_held=were_held)
    gpus = _amount(ad, "GPUs", were_held=were_held)
    for name, amount in (("Memory", memory), ("GPUs", gpus)):
        if were_held and amount is None and ad.has(f"Request{name}"):
            notes.append(Note(_UNKNOWN_AMOUNT.format(name)))

    in_each = {"cpu": 1 if cpus is None else cpus}
    if memory is not None:
        in_each["memory"] = Fraction(memory, MIB_IN_A_GIB)
    if gpus:
        in_each["gpu"] = gpus
        if were_held and (model := _gpu_model(ad)):
            in_each[f"gpu:{model}"] = gpus
    count = _count(ad)
    resources = {name: amount * count for name, amount in in_each.items()}
    return Slots(count, resources, cpus_assumed=cpus is None)


def machines_in(slot_names: str) -> list[str]:
    """The machines in a list of slots, such as `slot1_2@node7.example.org,slot1@node8`."""
    machines = (name.rpartition("@")[2].strip() for name in slot_names.split(","))
    return list(dict.fromkeys(filter(None, machines)))


def _amount(ad: ClassAd, resource: str, *, were_held: bool) -> int | Fraction | None:
    if were_held:
        return _first_known(ad, f"{resource}Provisioned", f"Request{resource}")
    return _first_known(ad, f"Request{resource}")


def _first_known(ad: ClassAd, *names: str) -> int | Fraction | None:
    for name in names:
        with suppress(ValueError):
            if (amount := ad.amount(name)) is not None:
                return amount
    return None


def _count(ad: ClassAd) -> int:
    if ad.number("JobUniverse") not in _PARALLEL_UNIVERSES:
        return 1
    hosts = ad.amount("MaxHosts") or ad.amount("MinHosts")
    if not isinstance(hosts, int):
        raise ValueError("it is a parallel job, and MaxHosts does not say how many slots it had")
    return hosts


def _gpu_model(ad: ClassAd) -> str:
    """The name of the GPUs' model, which an ad has only if its site has asked for that."""
    name = ad.text("MachineAttrGPUs_DeviceName0") or ad.text("MachineAttrCUDADeviceName0")
    return "-".join(name[:100].lower().split())
