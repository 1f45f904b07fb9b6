"""Signing in to the console, in Chromium: with a token, and through a provider behind a TLS proxy."""

from playwright.sync_api import expect

from tests.serving.openid_provider import OpenIDProvider
from tests.serving.served_app import TOKENS, opened, orders
from tests.serving.tls_proxy import tls_proxy

POST = "([path, body]) => { window.posted = import('./console/api.js').then((api) => api.post(path, body)); }"
SHIP = {"question": "outcome", "value": "ship"}


def type_token(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def hold_token(page, token):
    page.evaluate("(token) => sessionStorage.setItem('vouchline.token', token)", token)


def test_a_token_is_asked_for_until_it_is_right_and_another_persons_starts_the_page_anew(page_on):
    with opened(orders()[0]) as served:
        first, second = (served.shop.post("/ask", json={"id": id, "amount": 5}).json()["case"] for id in "ab")
        page = page_on(served.address)
        page.goto("/#/decisions")
        type_token(page, "a-wrong-one")
        expect(page.get_by_text("That token was refused")).to_be_visible()
        type_token(page, TOKENS["ann"])
        expect(page.locator("#caller")).to_have_text("ann")
        page.reload()
        expect(page.locator("h1")).to_have_text("Decisions")
        assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]

        hold_token(page, "one-that-was-withdrawn")
        page.evaluate(POST, [f"reviews/{first}", SHIP])
        type_token(page, TOKENS["ann"])
        assert page.evaluate("window.posted")["answers"]["outcome"]["reasons"][0].endswith("ann")

        hold_token(page, "one-that-was-withdrawn")
        page.evaluate(POST, [f"reviews/{second}", SHIP])
        type_token(page, TOKENS["bob"])
        expect(page.locator("#caller")).to_have_text("bob")
        assert served.ann.get(f"/decisions/{second}").json()["revision"] == 0  # ann's ruling is not made in bob's name


def test_a_reviewer_signs_in_at_the_provider_and_rules_behind_a_tls_proxy_with_a_prefix(page_on, tmp_path):
    with (
        OpenIDProvider() as provider,
        opened(orders()[0], **provider.environment()) as served,
        tls_proxy(served.address, tmp_path) as address,
    ):
        case = served.shop.post("/ask", json={"id": "o1", "amount": 5}).json()["case"]
        page = page_on(address, also=[provider.url], ignore_https_errors=True)
        by_provider = page.get_by_role("button", name="company's account")
        ann = provider.person | {"groups": ["refund desk", *(f"group {n:030}" for n in range(400))]}
        provider.person = {"email": "eve@example.com", "groups": ["sales"]}
        page.goto(f"{address}/#/decisions")
        by_provider.click()
        expect(page.get_by_text("eve@example.com is not among")).to_be_visible()
        provider.person = ann
        by_provider.click()
        expect(page.locator("#caller")).to_have_text("ann@example.com")
        assert page.url == f"{address}/#/decisions"
        assert [one.get("prompt") for one in provider.authorizations] == [None, "login"]

        hold_token(page, provider.id_token(exp=1_000_000_000))  # it is renewed, and nobody is asked
        page.keyboard.type("gr")
        page.get_by_role("button", name="ship").and_(page.locator(".ruling:not([aria-disabled]) *")).click()
        expect(page.get_by_text("Nothing to review")).to_be_visible()
        assert (
            served.ann.get(f"/decisions/{case}").json()["answers"]["outcome"]["reasons"][0].endswith("ann@example.com")
        )

        provider.renews = False
        hold_token(page, provider.id_token(exp=1_000_000_000))
        expect(page.get_by_text("Your sign-in has ended")).to_be_visible()
        page.goto(f"{address}/?code=planted&state=another")
        expect(page.get_by_text("not begun in this tab")).to_be_visible()
        by_provider.click()
        page.get_by_role("button", name="Sign out").click()
        expect(by_provider).to_be_visible()
        assert page.evaluate("Object.keys(sessionStorage)") == []

        another_tab = page.context.new_page()
        another_tab.goto(f"{address}/")
        another_tab.get_by_role("button", name="company's account").click()
        expect(another_tab.locator("#caller")).to_have_text("ann@example.com")
        assert provider.authorizations[-1].get("prompt") == "login"
        assert not another_tab.evaluate("'vouchline.signed-out' in localStorage")
