"""Reads protobuf's JSON, in which a key has two spellings and an enum may be a name or a number."""

import re
from functools import cache

from accounting.fileio.json_node import Node

_ENUM_PREFIX = re.compile("^(action_phase|action_type|cache)_")


def member(node: Node, *path: str) -> Node:
    """The member at this path. Keys are given in snake case, and found in camel case too."""
    for key in path:
        found = node[_in_camel_case(key)]
        node = node[key] if found.value is None else found
    return node


@cache
def _in_camel_case(key: str) -> str:
    first_word, *other_words = key.split("_")
    return first_word + "".join(map(str.capitalize, other_words))


def enum_name(node: Node, names: tuple[str, ...]) -> str:
    """The value's name, in lower case and without its enum's prefix.

    A value that the exporting SDK did not know comes as its number, so `names` lists the enum's
    names by number. A number that is not among them either is given as text.
    """
    if not isinstance(node.value, int):
        return _ENUM_PREFIX.sub("", node.text().lower())[:64]
    if 0 <= node.value < len(names):
        return names[node.value]
    return str(node.value)
