"""Replies in JSON and CSV, written as the commands write them."""

import json
from collections.abc import Mapping, Sequence
from io import BytesIO

from starlette.responses import Response

from accounting.fileio import table_output
from accounting.fileio.json_output import as_json_value
from accounting.forms import Table

NOTES_HEADER = "Accounting-Notes"
_MOST_NOTE_BYTES = 3000  # Proxies refuse a reply whose headers pass 4 KiB.


def json_reply(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """A reply with a value that may hold results, dates and decimals."""
    text = json.dumps(value, default=as_json_value, separators=(",", ":"))
    return Response(text, status, headers, media_type="application/json")


def csv_reply(table: Table, name: str, headers: Mapping[str, str] | None = None) -> Response:
    """A reply that a browser saves as `NAME.csv`."""
    file = BytesIO()
    table_output.write("csv", dict.fromkeys(table.header, "text"), table.rows, file)
    saved_as = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(file.getvalue(), headers={**saved_as, **(headers or {})}, media_type="text/csv")


def notes_header(notes: Sequence[str]) -> dict[str, str]:
    """The notes that a command prints to standard error, as a header with a JSON array."""
    kept = list(notes)
    while len(json.dumps(kept)) > _MOST_NOTE_BYTES:
        kept.pop()
    if len(kept) < len(notes):
        kept.append(f"{len(notes) - len(kept):,} more of these notes are left out.")
    return {NOTES_HEADER: json.dumps(kept)}
