"""A small university whose projects move and whose names change, for the tests of answers."""

from support.books import hold

# `optics` moves from Physics to Biology at the start of 2 March, while a job of it runs.
ORG = """\
project,unit,parent,from
,Physics,Science,
,Biology,Science,
optics,Physics,,
optics,Biology,,2024-03-02
genes,Biology,,
poems,Arts,,
"""


def load(books, folder, **texts):
    """Load parts of the policy, each from the text of its file."""
    for kind, text in texts.items():
        (folder / f"{kind}.csv").write_text(text)
    books.ledger.billing.load(**{kind: folder / f"{kind}.csv" for kind in texts})


def record_university(books, folder):
    """Load `ORG`, and record jobs of one slot whose hours are easy to tell apart in any sum."""
    rec = books.start("2024-03-03 00:00")
    hold(rec, "early", "08:00", "09:00", "10:00", username="ada", project="optics")
    hold(rec, "moves", "20:00", "22:00", "2024-03-02 04:00", username="ada", project="optics")
    hold(rec, "genes", "01:00", "01:00", "09:00", username="bo", project="genes")
    hold(rec, "poems", "2024-03-02 08:00", "2024-03-02 08:00", username="cy", project="poems")
    hold(rec, "stray", "10:00", "10:00", "10:30", username="di")
    rec.heartbeat()
    load(books, folder, org=ORG)
    return rec


def hours(rows, field):
    """The hours in some rows of usage, by one of their fields."""
    return {getattr(row, field): row.hours for row in rows}
