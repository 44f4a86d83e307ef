"""Options as an address writes them, for the library's messages."""

from accounting.command_spelling import CommandLineSpelling
from accounting.wording import OptionValue


class QuerySpelling(CommandLineSpelling):
    """Writes `from` for `from_day`. Advice to run a command keeps that command's flags."""

    def argument(self, keyword: str) -> str:
        return f"`{super().argument(keyword).removeprefix('--')}`"

    def option(self, keyword: str, value: OptionValue) -> str:
        if value is None:
            return self.argument(keyword)
        return CommandLineSpelling().option(keyword, value)
