"""Reading and using the pivot and its cards in a browser, in a report or on the live page."""

from support.page_tables import table_rows


def number(text):
    return float(text.replace(",", ""))


def breakdown(page):
    """The name and the recorded figure of each row of the pivot's table. The last is the total."""
    return [(name, number(figure)) for name, figure, *_ in table_rows(page, "#breakdown")]


def cards(page):
    """For each card's title, its figure and then the lines below that."""
    texts = "cards => cards.map(card => [...card.children].map(line => line.textContent))"
    return {title: lines for title, *lines in page.eval_on_selector_all("#headlines > *", texts)}


def choose(page, **choices):
    """Select an option in each of these controls, by id."""
    for id, value in choices.items():
        page.select_option(f"#{id.replace('_', '-')}", value)
