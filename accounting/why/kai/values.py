"""Reading the figures and names inside KAI's messages.

Where a value has a natural size, only the beginning of the text is searched.
"""

import re

from accounting.why.kai.facts import LoggedDemand, QueueShares, Scenario

_NUMBER = r"\d{1,30}+(?:\.\d{1,30}+)?(?:e[-+]?\d{1,2})?"
_ELLIPSIS = re.compile(r"\.\.\.|…")
_NAMED_VALUE = re.compile(r"(queue|priority|resources):? <([^>]*+)>")
_NAMED_AMOUNT = re.compile(rf"(CPU|memory|Gpus|GPU): ({_NUMBER})")
_RESOURCE_SHARES = re.compile(
    r"(GPU|CPU \(cores\)|memory \(GB\)): ((?:\w{1,20}: <[^>]{0,40}>,? ?){1,10})"
)
_SHARE = re.compile(rf"(\w++): <({_NUMBER}|Unlimited)>")

# KAI's names, and those in the facts.
_RESOURCE_NAMES = {"CPU": "cpu", "memory": "memory_gb", "GPU": "gpu", "Gpus": "gpu"}
_SHARE_NAMES = {
    "deserved": "quota",
    "maxAllowed": "limit",
    "fairShare": "fair_share",
    "allocated": "allocated",
    "requested": "requested",
}
# The elements of a vector of resources, in order, and what each must be divided by.
_VECTOR_UNITS = {"cpu": 1000, "memory_gb": 1e9, "gpu": 1, "pods": 1}


def named_values(text: str) -> dict[str, str]:
    """Whichever of the queue, the priority and the resources a shortened line still has."""
    return dict(_NAMED_VALUE.findall(text[:2000]))


def demand(text: str) -> LoggedDemand:
    """A job's or a pod's request. Older releases name each amount, and newer ones log a vector."""
    text = text[:300]
    if not text.startswith("["):
        amounts = _NAMED_AMOUNT.findall(text)
        return {_RESOURCE_NAMES[name]: float(amount) for name, amount in amounts}
    before_gap = _ELLIPSIS.split(text)[0]  # After a gap, a number's place is unknown.
    elements = zip(_VECTOR_UNITS, re.findall(_NUMBER, before_gap), strict=False)
    return {name: float(amount) / _VECTOR_UNITS[name] for name, amount in elements}


def queue_shares(text: str) -> QueueShares:
    """A queue's figures, from the message that divides the cluster's resources among queues."""
    shares = {}
    for heading, figures in _RESOURCE_SHARES.findall(text[:2000]):
        resource = _RESOURCE_NAMES[heading.partition(" ")[0]]  # Without its unit.
        shares[resource] = {
            _SHARE_NAMES[name]: None if amount == "Unlimited" else float(amount)
            for name, amount in _SHARE.findall(figures)
            if name in _SHARE_NAMES
        }
    return shares


def queue_key(queue: str) -> str:
    """A form in which a queue's id and its display name are likely to agree.

    Shares are logged under the display name, and attempts under the id.
    """
    return re.sub(r"[\W_]++", "-", queue[:1000].lower())


def bare_name(full_name: str) -> str:
    """The name in a job's or pod's `namespace/name`. It is empty if there is no namespace."""
    _namespace, _, name = full_name.partition("/")
    return name


def scenario(text: str) -> Scenario:
    """The pods of a scenario, from what follows `Pending tasks:` in a message."""
    pending, _, rest = text.partition("Recorded victim jobs:")
    _recorded_victims, _, victims = rest.partition("Potential victim tasks:")
    return Scenario(pending=pending.split(), victims=victims.split())


def failure_reasons(error: str) -> list[str]:
    """The reasons for which a node's predicates refused a pod. An error may list several."""
    _, has_list, listed = error.partition("reasons: ")
    lines = listed.split("\n") if has_list else [error]
    reasons = (line.strip().rstrip(".") for line in lines)
    return [reason[:1000] for reason in reasons if reason]


def victims(text: str) -> list[str]:
    """The pods in a list such as `<[<team/a-0> <team/a-1>]>`."""
    return re.findall(r"<([^<>\[\]]++)>", text)


def rack_of(node: str) -> str | None:
    """The first part of a node's name that looks like `r02`."""
    for part in node.split("-"):
        if re.fullmatch(r"r[0-9]++", part):
            return part
    return None
