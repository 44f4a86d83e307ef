"""Reading the tables of any page in a browser, and the CSV files that it offers."""

import csv


def table_rows(page, selector):
    """The texts in a table's cells, row by row, without its headings."""
    texts = "rows => rows.slice(1).map(row => [...row.cells].map(cell => cell.textContent))"
    return page.eval_on_selector_all(f"{selector} tr", texts)


def downloaded(page, button):
    """The rows of the CSV file that a button gives."""
    with page.expect_download() as download:
        page.click(button)
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
