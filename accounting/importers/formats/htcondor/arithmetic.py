"""The part of the ClassAd language that is worked out here: arithmetic on whole numbers."""

import re
from collections import deque
from collections.abc import Callable

_MAX_LENGTH = 100  # Characters. This also bounds the nesting, and the number of references.
_TOKEN = re.compile(r"[\w.]+|\S")
_WHOLE_NUMBER = re.compile(r"0|[1-9][0-9]*")  # With a leading zero, it may be meant as octal.
_LIMIT = 2**63  # HTCondor's integers overflow here.


def whole_value(expression: str, value_of: Callable[[str], int]) -> int:
    """The value of whole numbers and names, joined by `+`, `-`, `*`, `/` and parentheses.

    Anything else raises `ValueError`, and so may `value_of`, which is given each name.
    """
    if len(expression) > _MAX_LENGTH:
        raise ValueError
    parser = _Parser(expression, value_of)
    value = parser.sum()
    if parser.tokens:
        raise ValueError
    return value


class _Parser:
    """Takes tokens from the front of an expression, and gives their value."""

    def __init__(self, expression: str, value_of: Callable[[str], int]) -> None:
        self.tokens = deque(_TOKEN.findall(expression))
        self._value_of = value_of

    def sum(self) -> int:
        value = self._product()
        while sign := self._take("+", "-"):
            term = self._product()
            value = _checked(value + term if sign == "+" else value - term)
        return value

    def _product(self) -> int:
        value = self._factor()
        while operator := self._take("*", "/"):
            factor = self._factor()
            value = _checked(value * factor) if operator == "*" else _quotient(value, factor)
        return value

    def _factor(self) -> int:
        if self._take("-"):
            return -self._factor()
        if self._take("("):
            value = self.sum()
            if not self._take(")"):
                raise ValueError
            return value
        if not self.tokens:
            raise ValueError
        word = self.tokens.popleft()
        return _checked(int(word)) if _WHOLE_NUMBER.fullmatch(word) else self._value_of(word)

    def _take(self, *wanted: str) -> str | None:
        """Take the next token, if it is one of these."""
        return self.tokens.popleft() if self.tokens and self.tokens[0] in wanted else None


def _quotient(dividend: int, divisor: int) -> int:
    """Division as HTCondor does it, which rounds towards zero."""
    if divisor == 0:
        raise ValueError
    size = abs(dividend) // abs(divisor)
    return size if (dividend < 0) == (divisor < 0) else -size


def _checked(value: int) -> int:
    if abs(value) >= _LIMIT:
        raise ValueError
    return value
