"""The rows of a Parquet file, as the lines of JSON that would hold the same."""

import json
from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from accounting.errors import InputError
from accounting.fileio.textfile import TextFile

_ROWS_AT_ONCE = 2000


def is_parquet(file: TextFile) -> bool:
    file.stream.seek(0)
    return file.stream.read(4) == b"PAR1"


class ParquetLines(Iterable[str]):
    """Can be read many times, as the file can. It stops early where the file has `damage`."""

    def __init__(self, file: TextFile) -> None:
        self._file = file

    def __iter__(self) -> Iterator[str]:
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
                it.with_type(pa.timestamp("us", it.type.tz))
                if pa.types.is_timestamp(it.type)
                else it
                for it in table.schema_arrow
            )
            for batch in table.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                for row in batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="lossy"):
                    known = {name: it if it == it else None for name, it in row.items()}  # NaN
                    yield json.dumps(known, default=_plain) + "\n"
        except (pa.ArrowException, OSError, OverflowError, ValueError) as error:
            self._file.damage = f"it cannot be read as Parquet ({str(error).strip()[:200]})"


def _plain(value: Any) -> str:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Decimal):
        return f"{value:f}"
    return value.isoformat() if isinstance(value, date) else str(value)
