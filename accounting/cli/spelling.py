"""Options and calls as the command line writes them, for the library's messages."""

from collections.abc import Mapping, Sequence

from accounting.wording import OptionValue, Spelling

# Where a flag or a command is not simply the Python name with hyphens.
_FLAGS = {
    "from_day": "--from",
    "ids": "--id",
    "mapping": "--map",
    "resource_pool": "--pool",
    "to_day": "--to",
    "username": "--user",
}
_COMMANDS = {
    "aggregate_day": "aggregate-day",
    "import_file": "accounting import",
    "migrate": "accounting init",
}


class CommandLineSpelling(Spelling):
    """Writes `--date-order dmy` where Python has `date_order="dmy"`."""

    def option(self, keyword: str, value: OptionValue) -> str:
        flag = _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))
        if value is None or value is True:
            return flag
        if isinstance(value, Mapping):
            return " ".join(f"{flag} {key}={each}" for key, each in value.items())
        if isinstance(value, str | int):
            return f"{flag} {value}"
        return f"{flag} {','.join(value)}"

    def call(self, method: str, arguments: Sequence[str], options: Sequence[str]) -> str:
        return " ".join([_COMMANDS.get(method, f"accounting {method}"), *arguments, *options])
