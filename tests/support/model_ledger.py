"""A ledger in a page, for the state machine. It follows the manual, and shares no code with ours.

It is told each call as it arrives, and gives `oracle` the jobs that those calls add up to.
"""

from dataclasses import dataclass, field
from datetime import datetime

from support.oracle import Job


@dataclass
class Entry:
    times: dict = field(default_factory=dict)  # The earliest of each of request, grant and end.
    description: dict | None = None
    seen: datetime | None = None
    watchers: set = field(default_factory=set)
    lost_by: datetime | None = None


class ModelLedger:
    """A master is named by the time at which it started. It recovers `ran[master]`."""

    def __init__(self):
        self.entries = {}
        self.beats = {}
        self.ran = {}
        self.event_times = []

    def event(self, master, id, at, description=None, **times):
        entry = self.entries.setdefault(id, Entry())
        self.event_times.append((master, at))
        entry.description = description or entry.description
        for name, time in times.items():
            if time is not None:
                entry.times[name] = min(time, entry.times.get(name, time))
        entry.seen = max(at, entry.seen or at)
        if entry.lost_by and at > self.ran[entry.lost_by]:
            entry.lost_by = None
        entry.watchers.add(master)
        self._lose_to_a_successor(entry, master, at)

    def heartbeat(self, master, at):
        self.beats[master] = max(at, self.beats.get(master, at))
        for entry in self.entries.values():
            if entry.lost_by and master in entry.watchers and at > self.ran[entry.lost_by]:
                entry.lost_by = None
                self._lose_to_a_successor(entry, master, at)

    def recover(self, master, at):
        self.ran[master] = at
        for entry in self.entries.values():
            self._lose(entry, master)

    def jobs(self):
        for id, entry in self.entries.items():
            if entry.description is None:
                continue
            request, grant, end = map(entry.times.get, ("request", "grant", "end"))
            if end is None and (entry.lost_by or (grant and self.beats)):
                end = self._last_sign(entry)
            yield Job(id, request=request, grant=grant, start=grant, end=end, **entry.description)

    def _lose_to_a_successor(self, entry, master, at):
        if successors := [it for it in self.ran if it > master and it >= at]:
            self._lose(entry, min(successors))

    def _lose(self, entry, master):
        if not entry.lost_by and master not in entry.watchers and self._last_sign(entry) <= master:
            entry.lost_by = master

    def _last_sign(self, entry):
        signs = [self.beats[master] for master in entry.watchers if master in self.beats]
        if entry.lost_by and not self.beats:
            signs = [
                at for by, at in self.event_times if by < entry.lost_by and at <= entry.lost_by
            ]
        return max([entry.seen, *signs])
