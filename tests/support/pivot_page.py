"""Reading and using the pivot and its cards in a browser, in a report or on the live page."""

import csv


def rows(page, table):
    """The texts in a table's cells, without its headings."""
    cells = "rows => rows.slice(1).map(r => [...r.cells].map(c => c.textContent))"
    return page.eval_on_selector_all(f"#{table} tr", cells)


def number(text):
    return float(text.replace(",", ""))


def breakdown(page):
    """The name and the recorded figure of each row of the pivot's table. The last is the total."""
    return [(name, number(figure)) for name, figure, *_ in rows(page, "breakdown")]


def cards(page):
    """For each card's title, its figure and then the lines below that."""
    texts = "cards => cards.map(card => [...card.children].map(line => line.textContent))"
    return {title: lines for title, *lines in page.eval_on_selector_all("#headlines > *", texts)}


def downloaded(page, button):
    """The rows of the CSV file that a button gives."""
    with page.expect_download() as download:
        page.click(button)
    with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def choose(page, **choices):
    """Select an option in each of these controls, by id."""
    for id, value in choices.items():
        page.select_option(f"#{id.replace('_', '-')}", value)
