"""Reading the weights of a service unit, such as `max(cpu=1 memory=0.25) + gpu=10`.

Slurm's spelling is read too, as in `TRESBillingWeights="CPU=1.0,Mem=0.25G,GRES/gpu=2"`.
"""

import re
from decimal import Decimal
from fractions import Fraction

from accounting.billing.files.numbers import number
from accounting.model.amounts import MAX_RESOURCES
from accounting.model.money import exact_decimal
from accounting.model.policy import EVERY_MODEL, Weights
from accounting.model.text import checked_text

_MAX_LENGTH = 10_000
_EXAMPLES = "Write them as cpu=1 memory=0.25, or as max(cpu=1 memory=0.25) + gpu=10"
_SLURM_KEYWORD = re.compile(r"^tresbillingweights\s*=\s*")
_LARGEST = re.compile(r"(?<![^\s,;+])max\s*\((?P<terms>[^()]*)\)")
_BETWEEN_TERMS = " \t\n\xa0,;+"
_TERM = re.compile(
    r"(?P<name>[^\s,;+=()]+)\s*=\s*(?P<number>[\d.]+(?:,\d+)?(?:e[-+]?\d+)?)"
    r"(?:(?P<size>[kmgtp])(?:i?b)?)?(?:[\s,;+]+|$)"
)
# Slurm's resources that are sizes. Their weights are for a MiB, unless they name another size.
_SLURM_SIZES = ("mem", "bb", "fs", "gpumem")
_IN_A_GIB = {size: Fraction(1024) ** power for power, size in enumerate("ptgmk", -2)}


def parsed_weights(text: str) -> Weights:
    """The weights that a cell gives. A fault raises `ValueError`."""
    checked_text(text, "weights", _MAX_LENGTH)
    text = _SLURM_KEYWORD.sub("", text.lower()).strip("\"'")
    largest = {}
    if found := _LARGEST.search(text):
        largest = _terms(found["terms"])
        text = f"{text[: found.start()]} {text[found.end() :]}"
    weights = Weights(summed=_terms(text), largest=largest)
    if not (weights.summed or weights.largest):
        raise ValueError(f"the weights name no resource. {_EXAMPLES}")
    return weights


def written_weights(weights: Weights) -> str:
    """The reverse of `parsed_weights`."""
    terms = [f"{name}={weight:f}" for name, weight in weights.summed.items()]
    if weights.largest:
        largest = " ".join(f"{name}={weight:f}" for name, weight in weights.largest.items())
        terms.insert(0, f"max({largest})")
    return " + ".join(terms)


def _terms(text: str) -> dict[str, Decimal]:
    """The weight of each resource in a list, by the ledger's names and in its units."""
    weights: dict[str, Decimal] = {}
    rest = text.strip(_BETWEEN_TERMS)
    while rest:
        term = _TERM.match(rest)
        if term is None:
            raise ValueError(f"the weights cannot be read at {rest[:40]!r}. {_EXAMPLES}")
        name = term["name"].removeprefix("gres/").removesuffix(f":{EVERY_MODEL}")
        resource = checked_text("memory" if name == "mem" else name, "a resource's name")
        if resource in weights:
            raise ValueError(f"the weights name {resource} twice")
        weight = Fraction(number(term["number"], "weight", delimiter=","))
        weights[resource] = exact_decimal(weight * _scale(name, term["size"]))
        if len(weights) > MAX_RESOURCES:
            raise ValueError(f"the weights name over {MAX_RESOURCES} resources")
        rest = rest[term.end() :]
    return dict(sorted(weights.items()))


def _scale(name: str, size: str | None) -> Fraction:
    """What turns a written weight into one for the ledger's unit. For sizes, that is a GiB."""
    kind, _slash, _detail = name.partition("/")
    if kind in _SLURM_SIZES:
        return _IN_A_GIB[size or "m"]
    if name == "memory":
        return _IN_A_GIB[size or "g"]
    if size:
        raise ValueError(f"{name} is counted, so its weight cannot end in {size.upper()}")
    return Fraction(1)
