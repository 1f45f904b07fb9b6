"""The Decisions page and the Team page, in Chromium."""

from playwright.sync_api import expect

from tests.serving.served_app import IBAN, TOKENS, claims, opened


def test_decisions_are_searched_and_paged_over_a_reload_and_the_team_page_counts_the_rulings(page_on):
    with opened(claims()) as served:

        def ask(id, amount=5, note="Basel"):
            return served.shop.post("/ask", json={"id": id, "amount": amount, "note": note, "iban": IBAN}).json()[
                "case"
            ]

        case = ask("c17", 500, "<b>Zürich</b>")
        assert served.bob.post(f"/reviews/{case}", json={"question": "outcome", "value": "hold"}).status_code == 200
        ask("open", 500)
        for number in range(1700, 1752):
            ask(f"c{number}")

        page = page_on(served.address, TOKENS["ann"], viewport={"width": 390, "height": 800})
        page.goto("/#/decisions")
        search, named = page.get_by_role("searchbox"), page.locator(".row .named")
        search.fill("c17")
        expect(named.first).to_have_text("c17revision 1")
        expect(named.nth(1)).to_have_text("c17superseded")
        expect(page.locator(".reach")).to_contain_text("Searched 55 decisions, back to")
        page.get_by_role("button", name="Older").click()
        expect(named).to_have_text(["c1703", "c1702", "c1701", "c1700"])
        ask("c1799")
        page.reload()
        expect(named).to_have_text(["c1703", "c1702", "c1701", "c1700"])
        expect(search).to_have_value("c17")
        expect(page.get_by_role("button", name="Older")).to_be_disabled()
        search.fill("</b> ZÜRICH")
        expect(named).to_have_count(2)
        search.fill(IBAN)
        expect(page.locator(".rows")).to_contain_text("No decision matches")

        page.get_by_role("link", name="Team").click()
        expect(page.locator(".tile b").first).to_have_text("1")
        expect(page.get_by_role("row").filter(has_text="No rule covers it")).to_contain_text("just now")
        expect(page.get_by_role("row").filter(has_text="bob").get_by_role("cell")).to_have_text(
            ["bob", "1", "0", "0", "–", "–"]  # noqa: RUF001
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        figures = served.ann.get("/team").json()
        figures |= {"complete_since": figures["at"], "total": figures["total"] | {"audits": 400, "audits_agreed": 399}}
        page.route("**/team?days=30", lambda route: route.fulfill(json=figures))
        page.get_by_label("Period").select_option("30")
        expect(page.locator("#team .notice")).to_contain_text("complete only from")
        expect(page.locator(".tile").last).to_contain_text("99%399 of 400 audits")
        assert page.url.endswith("#/team/30")
