"""Printing. Text from files and arguments must not steer the terminal or reveal a password."""

import re
import sys

_PASSWORDS = re.compile(r"(://[^\s:/@]*:)\S*(?=@)|(password\s*=\s*)\S+", re.IGNORECASE)


def result(text: str) -> None:
    print(safe(text), flush=True)


def message(text: str) -> None:
    print(safe(text, sys.stderr.encoding), file=sys.stderr)


def safe(text: str, encoding: str | None = None) -> str:
    encoding = encoding or sys.stdout.encoding or "utf-8"
    text = _PASSWORDS.sub(lambda match: f"{match[1] or match[2]}***", text)
    text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return text.encode(encoding, "backslashreplace").decode(encoding)
