import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deployment import PATIENCE


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--no-sandbox"])


@pytest.fixture
def page_on(browser):
    """Opens a page, in a context of its own, for a server's address. With a `token`, it is signed in.

    Whatever a test does, no script may fail, no policy be broken, and no request leave the addresses that it named.
    """
    asked, faults, origins = [], [], ["data:"]

    def open_page(address, token=None, also=(), **options):
        origins.extend(f"{one}/" for one in (address, *also))
        context = contexts.enter_context(browser.new_context(base_url=address, reduced_motion="reduce", **options))
        if token:
            context.add_init_script(f"sessionStorage.setItem('vouchline.token', {token!r})")
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        return page

    with ExitStack() as contexts:
        yield open_page
    assert not faults
    assert asked and not [url for url in asked if not url.startswith(tuple(origins))]
