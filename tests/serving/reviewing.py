"""Working on the console's review page as a reviewer does, in Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect

MARKUP = """<img src=x onerror="window.ran=1"><i id=planted>'&amp;</i>"""


def ready(page, id):
    """Wait until this case is on show, and takes a ruling."""
    expect(page.locator("h1")).to_have_text(id)
    page.wait_for_selector(".ruling:not([aria-disabled])")


def row(page, id):
    return page.locator("aside .row").filter(has=page.get_by_text(id, exact=True)).first


def pick(page, id):
    row(page, id).get_by_role("link").first.click()
    ready(page, id)


@contextmanager
def stopped(page):
    """Stop the page's clock, which must be installed, so that a busy machine cannot stretch the gaps between keys."""
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)
    yield
    page.clock.resume()


def type_keys(page, keys, gap=100):
    """Press each key, so many milliseconds apart."""
    with stopped(page):
        for key in keys:
            page.keyboard.press({"\n": "Enter", "\t": "Tab"}.get(key, key))
            page.clock.run_for(gap)
