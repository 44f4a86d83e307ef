"""Options and calls as the command line writes them, for the library's messages.

`cli/main.py` runs every command under `CommandLineSpelling`. Work that a command hands to another
thread keeps the spelling, because `Pipeline` copies the caller's context.
"""

import shlex
from collections.abc import Mapping, Sequence

from accounting.wording import OptionValue, Spelling

# Where a flag or a command is not simply the Python name with hyphens.
_FLAGS = {
    "from_day": "--from",
    "ids": "--id",
    "log": "--kai-log",
    "mapping": "--map",
    "offset": "--page",
    "on_reject": "--rejects",
    "resource_pool": "--pool",
    "since": "--from",
    "to_day": "--to",
    "until": "--to",
    "username": "--user",
}
_COMMANDS = {
    "add_token": "accounting token add",
    "asgi_app": "accounting serve",
    "revoke_token": "accounting token revoke",
    "tokens": "accounting token list",
    "aggregate_day": "aggregate-day",
    "collect_flyte": "accounting collect flyte",
    "collect_kubernetes": "accounting collect kubernetes",
    "import_file": "accounting import",
    "migrate": "accounting init",
    "why_kai": "accounting why --kai-log",
}
# These take a list with commas. Any other flag is repeated for each value.
_COMMA_SEPARATED = ("by", "columns")


class CommandLineSpelling(Spelling):
    """Writes `--date-order dmy` where Python has `date_order="dmy"`."""

    def argument(self, keyword: str) -> str:
        return _FLAGS.get(keyword, "--" + keyword.replace("_", "-"))

    def option(self, keyword: str, value: OptionValue) -> str:
        flag = self.argument(keyword)
        if value is None or value is True:
            return flag
        if isinstance(value, str | int):
            return f"{flag} {value}"
        if isinstance(value, Mapping):
            return " ".join(f"{flag} {key}={item}" for key, item in value.items())
        if keyword in _COMMA_SEPARATED:
            return f"{flag} {','.join(value)}"
        return " ".join(f"{flag} {item}" for item in value)

    def call(self, method: str, arguments: Sequence[str], options: Sequence[str]) -> str:
        command = _COMMANDS.get(method, f"accounting {method.replace('.', ' ')}")
        return " ".join([command, *map(shlex.quote, arguments), *options])

    def result_field(self, name: str) -> str:
        return "--format json"
