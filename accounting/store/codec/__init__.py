"""The stored form of records and of spool lines, and the conversions to and from the model.

| Module | Stores |
|---|---|
| `rows` | A record, as a row of `accounting_records` |
| `stated` | What files have said, in the column `stated` |
| `facts` | What recorders have said, in full: in the column `facts`, and in late calls |
| `abridged` | The same for an allocation that has ended, less what its other columns say |
| `observed` | Use and eligibility by recorders: in the column `observed`, and in late calls |
| `signs` | Nothing. It has the texts by which queries search `stated` and `facts`. |
| `spool_lines` | A spool's header, and its calls |
| `format_0001` | `stated` and `facts` as that format reads them, for a downgrade |

The types in these modules are the disk format. The model's classes are not: their fields may be
renamed or reordered freely. What earlier releases wrote must stay readable, so:

- In a type that is stored as a JSON array, never move or remove a field. Add one at the end, with
  a default, which is what older JSON then decodes to.
- In a type that is stored as a JSON object, never change a key. Add one with a default.
- `RecordRow` has the columns of `accounting_records`, in order. A new one needs a migration.

tests/store/test_codec.py fails until a new field of the model has its place here.
"""

from accounting.store.codec.abridged import is_abridged
from accounting.store.codec.facts import decode_facts, encode_facts
from accounting.store.codec.observed import decode_observed, encode_observed
from accounting.store.codec.rows import (
    CLASS_LIMITS,
    LIVE,
    PhaseRow,
    RecordRow,
    allocation_of,
    from_row,
    join_watchers,
    split_watchers,
    to_phase_rows,
    to_row,
)
from accounting.store.codec.spool_lines import (
    SPOOL_HEADER_SIZE,
    SPOOL_MAGIC,
    decode_spool_header,
    decode_spool_line,
    encode_spool_header,
    encode_spool_line,
)
from accounting.store.codec.stated import decode_stated, encode_stated

__all__ = [
    "CLASS_LIMITS",
    "LIVE",
    "SPOOL_HEADER_SIZE",
    "SPOOL_MAGIC",
    "PhaseRow",
    "RecordRow",
    "allocation_of",
    "decode_facts",
    "decode_observed",
    "decode_spool_header",
    "decode_spool_line",
    "decode_stated",
    "encode_facts",
    "encode_observed",
    "encode_spool_header",
    "encode_spool_line",
    "encode_stated",
    "from_row",
    "is_abridged",
    "join_watchers",
    "split_watchers",
    "to_phase_rows",
    "to_row",
]
