"""The rows of a Parquet file, as the lines of JSON that would hold the same."""

import json
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from decimal import Decimal

from accounting.errors import InputError
from accounting.fileio.textfile import TextFile

_ROWS_AT_ONCE = 2000


def is_parquet(file: TextFile) -> bool:
    """Whether the file begins as Parquet does."""
    file.stream.seek(0)
    return file.stream.read(4) == b"PAR1"


class ParquetLines(Iterable[str]):
    """A Parquet file as JSON Lines.

    Like a `TextFile`, it can be read many times. At a fault it stops, and sets the file's `damage`.
    """

    def __init__(self, file: TextFile) -> None:
        self._file = file

    def __iter__(self) -> Iterator[str]:
        """Each row as one line of JSON. A fault ends the rows, and becomes the file's `damage`."""
        try:
            import pyarrow as pa
            import pyarrow.parquet as pq
        except ImportError:
            raise InputError(
                f"{self._file.name} is Parquet, which needs pyarrow. Install the extra `parquet`."
            ) from None
        try:
            table = pq.ParquetFile(self._file.stream)
            # Python's times have no nanoseconds.
            schema = pa.schema(
                field.with_type(pa.timestamp("us", field.type.tz))
                if pa.types.is_timestamp(field.type)
                else field
                for field in table.schema_arrow
            )
            for batch in table.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                for row in batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="lossy"):
                    yield _json_line(row)
        except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
            self._file.damage = f"it cannot be read as Parquet ({str(error).strip()[:200]})"


def _json_line(row: dict[str, object]) -> str:
    # NaN, the one value that differs from itself, is how pandas saves a missing number.
    without_nan = {name: value if value == value else None for name, value in row.items()}
    return json.dumps(without_nan, default=_as_text) + "\n"


def _as_text(value: object) -> str:
    """A value for which JSON has no type. A duration is given in seconds."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date):
        return value.isoformat()
    return str(value)
