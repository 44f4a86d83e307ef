"""Real touches for a browser whose context has `has_touch`. They go through its input pipeline."""

import time

from support.books import eventually


def swipe(page, x, y, *, right=0, down=0):
    """Put a finger on a point of the window, move it by so many pixels, and lift it."""
    session = page.context.new_cdp_session(page)
    began = time.time() - 1

    def touch(kind, seconds, *points):
        event = {"type": kind, "touchPoints": points, "timestamp": began + seconds}
        session.send("Input.dispatchTouchEvent", event)

    touch("touchStart", 0, {"x": x, "y": y})
    for part in (1 / 3, 2 / 3, 1):
        touch("touchMove", part / 4, {"x": x + right * part, "y": y + down * part})
    touch("touchEnd", 1)  # After a rest, or the page would be flung and go on moving.
    session.detach()


def assert_a_swipe_scrolls(page, chart, part=".nsewdrag"):
    """Check that a swipe on a part of a chart moves the page, and leaves the axes as they are."""
    axes = "chart => [chart.layout.xaxis.range, chart.layout.yaxis.range]"
    target = chart.locator(part).first
    target.evaluate("node => node.scrollIntoView({block: 'center'})")
    axes_before, scrolled = chart.evaluate(axes), page.evaluate("scrollY")
    box = target.bounding_box()
    # Towards whichever end of the page has room.
    down = 90 if scrolled > 90 else -90
    swipe(page, box["x"] + box["width"] / 3, box["y"] + box["height"] / 2, right=20, down=down)
    eventually(lambda: abs(page.evaluate("scrollY") - scrolled) > 20)
    assert chart.evaluate(axes) == axes_before
