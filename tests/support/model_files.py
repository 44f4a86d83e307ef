"""The holds and the policy of `model_bills`, written as the CSV files that the ledger reads."""

import csv
from datetime import date

RESOURCES = ("cpu", "memory", "gpu", "gpu:a100", "gpu:nvidia-a100", "gpu:t4")


def write_policy(folder, policy, currency):
    """Write the three files, and return their paths as the keywords of `billing.load`."""
    paths = {kind: folder / f"{kind}.csv" for kind in policy._fields}
    rates = [
        _dated(rate) | {"weights": _weights(rate.weights), "currency": currency}
        for rate in policy.rates
    ]
    _write(paths["rates"], rates)
    _write(paths["org"], [_dated(place) for place in policy.org])
    _write(paths["aliases"], [_dated(alias) for alias in policy.aliases])
    return paths


def write_holds(path, holds):
    """Write a table of allocations. Each row gives every amount, so none is filled in."""
    _write(path, [_allocation(hold) for hold in holds])
    return path


def with_parents(hold):
    """A hold's resources as a scheduler reports them, with `gpu` including its models."""
    amounts = dict(hold.resources)
    gpus = sum(amount for name, amount in hold.resources if name.startswith("gpu"))
    return amounts | {"gpu": gpus}


def _allocation(hold):
    amounts = with_parents(hold)
    return {
        "allocation_id": hold.id,
        "username": hold.username,
        "project": hold.project,
        "resource_pool": hold.pool,
        "label:qos": hold.qos,
        "start_time": hold.start.isoformat(),
        "end_time": "" if hold.is_open else hold.end.isoformat(),
        "outcome": hold.outcome,
        "suspended": hold.suspended or "",
        **{name: amounts.get(name, 0) for name in RESOURCES},
    }


def _dated(row):
    """A row's cells, with its dates under the names that they have in a file."""
    cells = row._asdict()
    for field, column, open_ended in (("since", "from", date.min), ("until", "to", date.max)):
        if field in cells:
            day = cells.pop(field)
            cells[column] = "" if day == open_ended else day
    return cells


def _weights(weights):
    if weights is None:
        return ""
    pairs = " ".join(f"{name}={weight}" for name, weight in weights.pairs)
    return f"max({pairs})" if weights.takes_largest else pairs


def _write(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
