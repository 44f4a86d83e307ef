"""One small table, and the forms in which people save it."""

import csv
import gzip
import json

from support.books import at

CLEAN = """\
allocation_id,username,request_time,start_time,end_time,slots,memory
a,Åsa,2024-03-13T10:00:00Z,2024-03-13T10:00:30Z,2024-03-13T11:00:30Z,1.5,4
b,bo,2024-03-13T12:00:00Z,,,2,512Mi
"""
HEAD, *ROWS = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";").replace("1.5", "1,5")


def in_epoch(unit):
    """The table with Unix times, in which a second counts as `unit`."""
    text = CLEAN
    for moment in ("10:00:00", "10:00:30", "11:00:30", "12:00:00"):
        text = text.replace(
            f"2024-03-13T{moment}Z", str(int(at(moment, "2024-03-13").timestamp()) * unit)
        )
    return text


SAVED_AS = {
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Latin-1 and CRLF": CLEAN.replace("\n", "\r\n").encode("latin-1"),
    "gzip and BOM": gzip.compress(CLEAN.encode("utf-8-sig")),
    "decimal commas": SEMICOLONS,
    "other case, and spaces": HEAD.upper().replace("_", " ").replace(",", " , ")
    + "".join(ROWS).replace(",", ", "),
    "a title and empty rows": f"Jobs in March,,\n\n{HEAD},,,,,,\n" + "\n".join(ROWS),
    "joined files": HEAD + ROWS[0] + HEAD + ROWS[1],
    "epoch seconds": in_epoch(1),
    "epoch milliseconds": in_epoch(1000),
    "US dates": CLEAN.replace("2024-03-13T", "3/13/2024 ").replace("Z,", ","),
    "German dates": SEMICOLONS.replace("2024-03-13T", "13.03.2024 ").replace("Z;", ";"),
    "JSON below a comment": "# March\n"
    + json.dumps([*csv.DictReader(CLEAN.splitlines())], indent=1),
    "JSON Lines": "\n".join(map(json.dumps, csv.DictReader(CLEAN.splitlines()))),
}
