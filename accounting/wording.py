"""How a message names an option or a call: as Python does, or as the command line does.

The same advice reaches a program as `replace=True`, and a shell as `--replace`. A message asks
`argument`, `option` or `call` for the name when it is put together, so users' own text is never
rewritten.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

OptionValue = str | int | bool | Sequence[str] | Mapping[str, str] | None


class Spelling:
    """Python's way to write options and calls. The command line has a subclass for its own."""

    def argument(self, keyword: str) -> str:
        return keyword

    def option(self, keyword: str, value: OptionValue) -> str:
        if value is None:
            return f"{keyword}="
        if isinstance(value, bool):
            return f"{keyword}={value}"
        return f"{keyword}={json.dumps(value, ensure_ascii=False)}"

    def call(self, method: str, arguments: Sequence[str], options: Sequence[str]) -> str:
        quoted = [json.dumps(argument, ensure_ascii=False) for argument in arguments]
        return f"{method}({', '.join([*quoted, *options])})"

    def result_field(self, name: str) -> str:
        return name


_PYTHON = Spelling()
_spelling = ContextVar("spelling", default=_PYTHON)


def argument(keyword: str) -> str:
    """The bare name of a keyword argument, for a message that says what is wrong with its value.

    `argument("resource_pool")` is `resource_pool`, or `--pool` in a command.
    """
    return _spelling.get().argument(keyword)


def option(keyword: str, value: OptionValue = None) -> str:
    """One keyword argument of the public API, with a value if the advice has one.

    `option("date_order", "dmy")` is `date_order="dmy"`, or `--date-order dmy` in a command.
    """
    return _spelling.get().option(keyword, value)


def call(method: str, *arguments: str, **options: OptionValue) -> str:
    """One method of `Ledger`, in backticks, as advice to run it.

    `call("import_file", replace=True)` is `import_file(replace=True)`, or in a command,
    `accounting import --replace`.
    """
    spelled = [option(keyword, value) for keyword, value in options.items()]
    return f"`{_spelling.get().call(method, arguments, spelled)}`"


def result_field(name: str) -> str:
    """Where to find a field of a call's result that a report shows only in part.

    `result_field("facts")` is `facts`, or `--format json` in a command.
    """
    return _spelling.get().result_field(name)


@contextmanager
def spelled_as(spelling: Spelling) -> Iterator[None]:
    """Use this spelling for the messages that the present thread makes inside the block."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)
