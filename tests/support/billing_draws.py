"""Random holds and changes of policy for the state machine of bills.

There are few names, so that holds share lines and rates compete for them.
"""

from datetime import date, timedelta
from decimal import Decimal

from support.model_bills import Alias, Hold, Place, Policy, Rate, Weights

SOURCES = ("live", "trusted", "files")  # With heartbeats, without them, and imported.
OUTCOMES = ("completed", "completed", "failed", "NODE_FAIL", "node_fail")
UNITS = ("Science", "Physics", "Optics", "Arts")

FIRST_POLICY = Policy(
    rates=(Rate("cpu", price="0.04"), Rate("gpu", price="1.00"), Rate("gpu:t4", price="0.35")),
    org=(
        Place(unit="Science"),
        Place(unit="Arts"),
        Place(unit="Physics", parent="Science"),
        Place(unit="Optics", parent="Physics"),
        Place(project="phys", unit="Optics"),
        Place(project="bio", unit="Science"),
    ),
    aliases=(Alias("user", "lovelace", "ada@uni.edu"),),
)

_FIELDS = {
    "username": ("ada", "ada", "ada@uni.edu", "lovelace", "bo"),
    "project": ("phys", "phys", "phys", "bio", "physics", None),
    "pool": ("main", "main", "spot", "old"),
    "qos": ("normal", "high"),
    "resources": (
        (("cpu", 3),),
        (("cpu", Decimal("0.125")), ("memory", 7)),
        (("cpu", 3), ("gpu", 1)),
        (("cpu", 8), ("memory", 64), ("gpu:a100", 4)),
        (("cpu", 1), ("gpu", 1), ("gpu:nvidia-a100", 1), ("gpu:a100", 1), ("gpu:t4", 2)),
    ),
}
_CONDITIONS = {
    "pool": ("main", "spot"),
    "source": SOURCES,
    "project": ("phys", "bio"),
    "unit": UNITS,
    "label": ("qos=high", "qos=normal"),
    "outcome": ("failed", "node_fail", "lost"),
}
_PRICES = ("0", "0.005", "0.04", "0.0333", "1.00", "2.50", "17")
_FACTORS = ("0.5", "0.85", "2")
_WEIGHTS = (
    Weights((("cpu", "1"), ("gpu", "10")), takes_largest=False),
    Weights((("cpu", "1"), ("memory", "0.25")), takes_largest=True),
    Weights((("cpu", "0.5"), ("gpu:a100", "3")), takes_largest=True),
)
_ALIASES = (
    Alias("user", "ada@uni.edu", "ada"),
    Alias("user", "ada@uni.edu", "bo", source="files"),
    Alias("project", "physics", "phys"),
    Alias("pool", "old", "spot"),
    Alias("resource", "gpu:nvidia-a100", "gpu:a100"),
)


def moment(rng, earliest, latest):
    """A time between two others. Half of them are on a whole half hour, where ties in cents lie."""
    time = earliest + (latest - earliest) * rng.random()
    if rng.random() < 0.5:
        return max(earliest, time.replace(minute=time.minute // 30 * 30, second=0, microsecond=0))
    return time


def hold(rng, source, id, earliest, now):
    """A hold that has ended. It lasts for minutes, for days, or for over a month."""
    start = moment(rng, earliest, now - timedelta(hours=2))
    longest = rng.choice([timedelta(hours=2), timedelta(days=3), timedelta(days=50)])
    end = moment(rng, start + timedelta(minutes=10), min(start + longest, now))
    fields = {name: rng.choice(values) for name, values in _FIELDS.items()}
    return Hold(source, id, start=start, end=end, outcome=rng.choice(OUTCOMES), **fields)


def with_one_field_changed(rng, old, field, earliest, now):
    """An imported hold that has ended, as a corrected export gives it."""
    minute = timedelta(minutes=1)
    shortest = timedelta(seconds=old.suspended) + minute
    if field == "start":
        return old._replace(start=moment(rng, min(earliest, old.start), old.end - shortest))
    if field == "end":
        return old._replace(end=moment(rng, min(old.start + shortest, now), now))
    if field == "suspended":
        return old._replace(suspended=rng.randrange(1 + (old.end - old.start) // minute * 30))
    values = OUTCOMES if field == "outcome" else _FIELDS[field]
    others = [value for value in values if value != getattr(old, field)]
    return old._replace(**{field: rng.choice(others)})


def with_a_rate(rng, policy, since):
    """The policy with one more price, factor or set of weights, or with one of them changed."""
    names = rng.sample(sorted(_CONDITIONS), rng.choice([0, 1, 1, 1, 2]))
    rate = Rate(since=since, **{name: rng.choice(_CONDITIONS[name]) for name in names})
    if rate.project:
        rate = rate._replace(unit="")
    kind = rng.choice(["price", "price", "price", "factor", "factor", "weights"])
    if kind == "price":
        resource = rng.choice(["cpu", "cpu", "memory", "gpu", "gpu:a100", "gpu:*"])
        rate = rate._replace(resource=resource, price=rng.choice(_PRICES))
    elif kind == "factor":
        resource = rng.choice(["", "", "cpu", "gpu", "gpu:t4", "gpu:*"])
        factors = [*_FACTORS, "0"] if names else _FACTORS  # So that not everything becomes free.
        rate = rate._replace(resource=resource, factor=rng.choice(factors))
    else:
        rate = rate._replace(resource="su", weights=rng.choice(_WEIGHTS), price="0.011")
    kept = [old for old in policy.rates if _identity(old) != _identity(rate)]
    return policy._replace(rates=(*kept, rate))


def without_a_rate(rng, policy):
    """The policy without one of its rates. The general price of `cpu` stays, so all has a rate."""
    optional = [rate for rate in policy.rates if _identity(rate) != Rate("cpu")]
    dropped = rng.choice(optional or [None])
    return policy._replace(rates=tuple(rate for rate in policy.rates if rate != dropped))


def with_a_move(rng, policy, since):
    """The policy with a project in another unit from a day on, or with `Physics` moved."""
    if rng.random() < 0.25:
        place = Place(unit="Physics", parent=rng.choice(["Science", "Arts"]), since=since)
    else:
        place = Place(rng.choice(["phys", "phys", "bio"]), rng.choice(UNITS), since=since)

    def moved(place):
        return place.project or place.unit, place.since

    return policy._replace(org=(*(old for old in policy.org if moved(old) != moved(place)), place))


def with_an_alias(rng, policy, since):
    """The policy with one more alias, or with one that has other dates."""
    alias = rng.choice(_ALIASES)
    if alias.kind in ("user", "project"):
        until = date.max
        if since > date.min and rng.random() < 0.5:
            until = since + timedelta(days=rng.randrange(40))
        alias = alias._replace(since=since, until=until)
    kept = [old for old in policy.aliases if (old.alias, old.source) != (alias.alias, alias.source)]
    return policy._replace(aliases=(*kept, alias))


def _identity(rate):
    """What no two rows of the rates may share. A price and a factor may have like conditions."""
    return rate._replace(price="", factor=rate.factor and "1", weights=None)
