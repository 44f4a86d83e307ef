"""The column `observed`: what recorders have said of an allocation's use and its eligibility."""

import msgspec

from accounting.model.measurements import Measurements
from accounting.model.observations import Observations
from accounting.store.codec.arrays import JsonArray, to_json


class StoredMeasurements(JsonArray, frozen=True):
    """`Measurements`."""

    cpu_time: int | None = None
    peak_memory: int | None = None
    gpu_utilisation: int | None = None
    energy: int | None = None
    time_limit: int | None = None


class StoredObservations(JsonArray, frozen=True):
    """`Observations`."""

    used: StoredMeasurements | None = None
    gpus_measured: int = 0
    eligible: int | None = None
    blocked_by: str | None = None


_decode_observations = msgspec.json.Decoder(StoredObservations).decode


def encode_observed(observed: Observations) -> str:
    """Observations as JSON."""
    stored = StoredObservations(
        used=to_stored_measurements(observed.used),
        gpus_measured=observed.gpus_measured,
        eligible=observed.eligible,
        blocked_by=observed.blocked_by,
    )
    return to_json(stored).decode()


def decode_observed(text: str) -> Observations:
    """The inverse of `encode_observed`."""
    stored = _decode_observations(text)
    return Observations(
        used=from_stored_measurements(stored.used),
        gpus_measured=stored.gpus_measured,
        eligible=stored.eligible,
        blocked_by=stored.blocked_by,
    )


def to_stored_measurements(used: Measurements | None) -> StoredMeasurements | None:
    if used is None:
        return None
    return StoredMeasurements(
        cpu_time=used.cpu_time,
        peak_memory=used.peak_memory,
        gpu_utilisation=used.gpu_utilisation,
        energy=used.energy,
        time_limit=used.time_limit,
    )


def from_stored_measurements(stored: StoredMeasurements | None) -> Measurements | None:
    if stored is None:
        return None
    return Measurements(
        cpu_time=stored.cpu_time,
        peak_memory=stored.peak_memory,
        gpu_utilisation=stored.gpu_utilisation,
        energy=stored.energy,
        time_limit=stored.time_limit,
    )
