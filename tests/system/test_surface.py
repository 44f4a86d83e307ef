"""Programs written against a release keep working, and no name becomes public by accident."""

import dataclasses
import inspect
import re

import accounting
from support.books import ROOT


def names_in_python():
    classes = [getattr(accounting.results, name) for name in accounting.results.__all__]
    for name in accounting.__all__:
        it = getattr(accounting, name)
        if inspect.isclass(it):
            classes.append(it)
        else:
            yield name, arguments(it) if callable(it) else []
    for it in classes:
        fields = dataclasses.fields(it) if dataclasses.is_dataclass(it) else ()
        own = arguments(it) if it is accounting.Ledger else [field.name for field in fields]
        yield it.__name__, own
        for name, member in inspect.getmembers(it):
            is_ours = inspect.isfunction(member) or isinstance(member, property)
            if is_ours and not name.startswith("_"):
                yield f"{it.__name__}.{name}", arguments(member)[1:] if callable(member) else []


def arguments(function):
    marks = {inspect.Parameter.KEYWORD_ONLY: "{}=", inspect.Parameter.VAR_KEYWORD: "**{}"}
    found = inspect.signature(function).parameters.values()
    return [marks.get(it.kind, "{}").format(it.name) for it in found]


def names_in_commands(cli):
    for command in re.findall(r"^    ([a-z][a-z-]+)\s", cli("--help")[1], re.MULTILINE):
        usage = cli(command, "--help")[1].partition("\n\n")[0]
        yield f"accounting {command}", re.findall(r"--[a-z-]+", usage)


def test_the_public_surface_is_the_one_on_record(cli):
    found = (*names_in_python(), *names_in_commands(cli))
    lines = [" ".join([f"{name}:", *own]) for name, own in found]
    assert lines == (ROOT / "tests/surface.txt").read_text().splitlines()
