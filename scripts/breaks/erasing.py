"""Breaks of erasing a name, and of keeping it out afterwards."""

from breaks import Break

_STORED = ("erase",)
_ARRIVING = ("erase_arrivals",)

# fmt: off
BREAKS = [
    Break("erase: other users' names are not spared", "model/reach.py",
          "spared=namesakes.users + namesakes.resources", "spared=namesakes.resources", _STORED),
    Break("erase: a rate keeps its label", "model/pseudonymised.py",
          "pseudonyms.label(row.label)", "row.label", _STORED),
    Break("erase: the SQLite file is not compacted", "store/erasing/leftovers.py",
          "vacuum=not is_shared", "vacuum=False", _STORED),
    Break("erase: a roll-up under way goes on", "audit/erase.py",
          "daily.begin_generation(tx, settings.first)", "pass", _ARRIVING),
    Break("erase: the shortcut misses a new erasure", "store/records/conditional_write.py",
          "WHERE number > ?5", "WHERE number < ?5", _ARRIVING),
    Break("erase: a batch that is ready misses a new erasure", "importers/writer.py",
          "if pseudonyms.last_number == batch.last_erasure:", "if True:", _ARRIVING),
    Break("erase: the import state is recalled with pseudonyms", "store/records/state_names.py",
          "if given_id == stored_id:", "if True:", _ARRIVING),
    Break("erase: a sweep leaves its days as they are", "audit/erase.py",
          "    if plan.was_erased:", "    if False:", _ARRIVING),
]
# fmt: on
