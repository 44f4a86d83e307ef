"""The calls of a generated history, written as events on the wire."""

import json
from datetime import UTC, datetime, timedelta, timezone
from fractions import Fraction

NEPAL = timezone(timedelta(hours=5, minutes=45))


def in_utc(moment):
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


def in_nanoseconds_and_another_zone(moment):
    if moment.year in (1, 9999):
        return "0001-01-01T00:00:00Z"
    return moment.astimezone(NEPAL).isoformat(timespec="microseconds").replace("+", "999+")


def in_unix_seconds(moment):
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


TIME_FORMS = [in_utc, in_nanoseconds_and_another_zone, in_unix_seconds]


def as_line(call, write_time):
    """A generated call as JSON, with its times in one of the three forms above."""

    def as_json_value(value):
        if isinstance(value, datetime):
            return write_time(value)
        assert isinstance(value, Fraction)
        return float(value)

    keys = {"event": call.method, "source": "default", "started": call.by, "at": call.when}
    return json.dumps({**keys, "id": call.id, **call.arguments}, default=as_json_value)
