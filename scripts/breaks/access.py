"""Breaks of who may sign in to the server, and of what each person sees."""

from breaks import Break

_SEEING = ("visibility", "leaks")
_SIGNING_IN = ("tokens", "single_sign_on", "leaks")

# fmt: off
BREAKS = [
    Break("access: a manager's sums are everyone's", "queries/attribution.py",
          "if parts and not any(", "if False and not any(", _SEEING),
    Break("access: a manager's records are everyone's", "queries/attribution.py",
          "        if self._visible_parts:", "        if len(self._visible_parts) == 1:", _SEEING),
    Break("access: a manager does not see their own", "queries/visibility.py",
          "return [own, EVERYTHING", "return [EVERYTHING", _SEEING),
    Break("access: names are suggested to a viewer", "queries/names.py",
          "        scope = scope.only_places()", "        pass", _SEEING),
    Break("access: a viewer is told of aliases", "queries/caveats.py",
          "    if scope.viewer is None:", "    if True:", _SEEING),
    Break("access: rivals are named", "why/wait.py",
          "is_named = visible.has(", "is_named = True or visible.has(", _SEEING),
    Break("access: a scheduler's message is kept", "queries/visible_records.py",
          "record=_with_bare_reason(stored.record)", "record=stored.record", _SEEING),
    Break("access: any line is explained", "billing/visible_bills.py",
          "if not self._sees(charge):", "if False:", _SEEING),
    Break("access: everyone's totals are grouped by user", "access/answers.py",
          " or scope.by - _GROUPINGS_OF_TOTALS", "", _SEEING),
    Break("access: a token outlives its expiry", "access/tokens.py",
          "token.expires_us <= now", "token.expires_us < now", _SIGNING_IN),
    Break("access: any peer is the proxy", "server/callers.py",
          " or not _comes_from_proxy(request, sign_on)", "", _SIGNING_IN),
    Break("access: a master's token reads", "server/callers.py",
          'if caller.scope == "record":', "if False:", _SIGNING_IN),
]
# fmt: on
