"""The JSON Schema of an event, in the shape that an OpenAPI description needs.

The published file has references into itself, which mean something else inside another document,
and conditions, which viewers do not show. Here each call is one plain object, with the same rules.
"""

import json
from typing import Any

from accounting.recording.wire import json_schema

Schema = dict[str, Any]


def one_event() -> Schema:
    """A schema that takes exactly the events that `event.schema.json` takes."""
    published = json.loads(json_schema())
    calls = published["properties"]["event"]["enum"]
    return {
        "title": published["title"],
        "description": published["description"],
        "oneOf": [_of_call(call, published) for call in calls],
    }


def _of_call(call: str, published: Schema) -> Schema:
    definitions = published["$defs"]
    own = _without_references(definitions[call], definitions)
    common = _without_references(published["properties"], definitions)
    return {
        "title": call,
        "description": own["description"],
        "type": "object",
        "required": published["required"] + own.get("required", []),
        "properties": common | {"event": {"enum": [call]}} | own.get("properties", {}),
        "additionalProperties": published["unevaluatedProperties"],
    }


def _without_references(part: Any, definitions: Schema) -> Any:
    """A part of the schema, with each definition written out where it is referred to."""
    if isinstance(part, list):
        return [_without_references(item, definitions) for item in part]
    if not isinstance(part, dict):
        return part
    written = {key: _without_references(value, definitions) for key, value in part.items()}
    if "$ref" not in written:
        return written
    name = written.pop("$ref").removeprefix("#/$defs/")
    referred = _without_references(definitions[name], definitions)
    if "properties" in referred:
        written["properties"] = written.get("properties", {}) | referred["properties"]
    return referred | written
