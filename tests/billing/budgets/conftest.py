"""The ledgers that the tests of budgets begin with."""

import pytest

from support.office import RATES, Office


@pytest.fixture
def office(books, tmp_path):
    """A ledger with rates, in which phys and bio are under Science. It is 2 April 2024."""
    office = Office(books, tmp_path)
    org = "project,unit,parent\nphys,Physics,\nbio,Biology,\n,Physics,Science\n,Biology,Science\n"
    office.load(rates=RATES, org=org)
    return office


@pytest.fixture
def grant(office):
    """A function that loads budgets. A row with no days is for the year 2024."""

    def grant(*rows):
        dated = [row if row.count(",") == 7 else f"{row},2024-01-01,2024-12-31" for row in rows]
        header = "unit,project,user,amount,hours,resource,from,to"
        office.load(budgets="\n".join([header, *dated]))

    return grant
