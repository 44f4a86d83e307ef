"""Events on the wire: a recorder's calls as JSON, for masters in any language.

`lines` splits a stream, `decoding` reads one event, and `translating` turns that into the calls
that a recorder would have made. `stream` takes those to the database, through a spool or through
a `buffer` in memory. `event.schema.json` describes the form to other programs.
"""

from accounting.recording.wire.decoding import json_schema
from accounting.recording.wire.stream import record

__all__ = ["json_schema", "record"]
