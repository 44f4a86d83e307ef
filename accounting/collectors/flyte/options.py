"""What a caller can say about a sweep, and the checks on it."""

import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypedDict

from accounting.importers.options import ImportOptions, checked_options
from accounting.model.text import checked_text
from accounting.model.times import instant
from accounting.results import Rejection
from accounting.wording import argument

DEFAULT_CONCURRENCY = 16
_MAX_CONCURRENCY = 100

_log = logging.getLogger("accounting")


class FlyteOptions(TypedDict, total=False):
    """The keywords of `Ledger.collect_flyte`. `None` stands for the default."""

    endpoint: str | None
    config: str | os.PathLike[str] | None
    api_key: str | None
    project: str | Iterable[str] | None
    domain: str | Iterable[str] | None
    since: datetime | None
    source: str | None
    slots: str | None
    concurrency: int | None
    on_reject: Callable[[Rejection], object] | None
    on_progress: Callable[[int, int], object] | None


@dataclass(frozen=True)
class Settings:
    """`FlyteOptions` after checking."""

    endpoint: str | None
    config: str | None
    api_key: str | None = field(repr=False)
    projects: frozenset[str]  # Empty for all, as `domains` is.
    domains: frozenset[str]
    since: int | None
    source: str
    concurrency: int
    import_options: ImportOptions
    on_reject: Callable[[Rejection], object]
    on_progress: Callable[[int, int], object] | None


def checked_settings(options: FlyteOptions, now: int) -> Settings:
    """Check a caller's keywords, and fill in the defaults."""
    if unknown := options.keys() - FlyteOptions.__annotations__.keys():
        raise TypeError(f"collect_flyte() got an unexpected keyword argument {min(unknown)!r}")
    config = options.get("config")
    return Settings(
        endpoint=_text(options.get("endpoint"), "endpoint"),
        config=None if config is None else os.fspath(config),
        api_key=_api_key(options.get("api_key")),
        projects=_names(options.get("project"), "project"),
        domains=_names(options.get("domain"), "domain"),
        since=_since(options.get("since"), now),
        source=_text(options.get("source"), "source") or "flyte",
        concurrency=_concurrency(options.get("concurrency")),
        import_options=checked_options(
            slots=options.get("slots"),
            now=now,
            timezone=None,
            as_of=None,
            columns=None,
            mapping=None,
            date_order=None,
            decimal_mark=None,
            origin=None,
        ),
        on_reject=options.get("on_reject") or _log_failure,
        on_progress=options.get("on_progress"),
    )


def _text(given: str | None, keyword: str) -> str | None:
    return None if given is None else checked_text(given, argument(keyword))


def _api_key(given: str | None) -> str | None:
    if given is not None and not isinstance(given, str):
        raise TypeError(f"api_key must be a str, not {type(given).__name__}")
    return (given or os.environ.get("FLYTE_API_KEY", "")).strip() or None


def _names(given: str | Iterable[str] | None, keyword: str) -> frozenset[str]:
    if isinstance(given, str):
        given = [given]
    return frozenset(checked_text(name, argument(keyword)) for name in given or ())


def _since(given: datetime | None, now: int) -> int | None:
    if given is None:
        return None
    since = instant(given, argument("since")) or 0  # A time before 1971 asks for all history.
    if since > now or given.year > 2099:
        raise ValueError(f"{argument('since')} is in the future: {given}")
    return since


def _concurrency(given: int | None) -> int:
    if given is None:
        return DEFAULT_CONCURRENCY
    if isinstance(given, bool) or not isinstance(given, int):
        raise TypeError(f"concurrency must be an int, not {type(given).__name__}")
    if not 1 <= given <= _MAX_CONCURRENCY:
        raise ValueError(
            f"{argument('concurrency')} must be from 1 to {_MAX_CONCURRENCY}, not {given}"
        )
    return given


def _log_failure(failure: Rejection) -> None:
    _log.warning("%s: %s", failure.file, failure.reason)
