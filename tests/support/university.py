"""A small university's ledger, for the tests of statements. Its March of 2024, in USD:

    Arts          film   di    3 hours of a GPU               3.00
    Science       sci    cy    10 hours of a core             0.40
      Biology     bio    bo    J2, 3 cores and a GPU          0.10 + 0.83
      Physics     astro  ada   25 hours of a core             1.00
                  phys   ada   J1, 8 cores and 4 A100s        1.28 + 40.00, and 61.92 in April
    In no unit           ed    50 hours of a core             2.00
    Total                                                     48.61

`Music`, under `Arts`, uses nothing.
"""

import csv
import io

from support.office import RATES, Office

ORG = """\
unit,parent,project,manager,from
Arts,,film,,
Music,Arts,,,
Science,,sci,dean,
Biology,Science,bio,rosalind,
Physics,Science,phys,marie,
Physics,,astro,lise,
"""


def university(books, folder, **policy):
    """An `Office` with March's jobs recorded, and nothing closed. `policy` replaces its files."""
    office = Office(books, folder)
    office.load(**{"rates": RATES, "org": ORG} | policy)
    office.job("J1", "2024-03-31 20:00", 10, resources={"cpu": 8, "gpu:a100": 4})
    biology_job(office, "J2", "2024-03-10 10:00")
    office.job("sky", hours=25, project="astro", resources={"cpu": 1})
    office.job("plan", hours=10, project="sci", username="cy", resources={"cpu": 1})
    office.job("render", hours=3, project="film", username="di")
    office.job("stray", hours=50, project=None, username="ed", resources={"cpu": 1})
    return office


def biology_job(office, id, start):
    """Record 50 minutes of three cores and a GPU."""
    office.job(id, start, 50 / 60, username="bo", project="bio", resources={"cpu": 3, "gpu": 1})


def close_march_and_april(office):
    """Close two months. April has each kind of line:

    Biology    corrections for March, from a late job        0.10 + 0.84
    Physics    the rest of J1                                1.92 + 60.00
               a refund of March's `sky`                     -1.00
    Science    an adjustment                                 -12.50
    Total                                                    49.36
    """
    office.close("2024-03", actor="finance")
    biology_job(office, "J3", "2024-03-12 10:00")
    office.billing.refund(["sky"], reason="the disk was full")
    office.billing.adjust("-12.50", unit="Science", reason="a grant for teaching")
    office.close("2024-04", actor="finance")


def walked(statement):
    """A statement and all those under it."""
    return [statement, *(below for unit in statement.units for below in walked(unit))]


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))
