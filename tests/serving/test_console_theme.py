"""A theme's page, in Chromium."""

from playwright.sync_api import expect

from tests.serving.served_app import TOKENS, opened
from tests.serving.test_rulings import answer_of, stopped_workers, theme_of
from tests.themed_app import fitted, message


def test_a_theme_is_ruled_on_as_it_was_seen_with_exceptions_and_each_result_is_told(page_on):
    with opened(fitted()) as served:
        theme, (held, other, left, raced, *rest) = theme_of(served, 8)
        served.bob.put(f"/reviews/{held}/lease")
        page = page_on(served.address, TOKENS["ann"])
        page.clock.install()
        page.goto(f"/#/theme/team/{theme}")
        row = lambda case: page.locator(".members > li", has=page.locator(f'[data-key="{case}"]'))  # noqa: E731
        expect(row(held)).to_contain_text("bob has it open")
        expect(row(held).get_by_role("checkbox")).not_to_be_checked()

        for case in (left, other):
            row(case).get_by_role("checkbox").uncheck()
        row(other).get_by_role("button", name="Give it another answer").click()
        row(other).get_by_label("Your answer").fill("team 3")
        page.keyboard.press("Enter")
        expect(row(other)).to_contain_text("It gets team 3")
        panel = page.locator(".panel")
        panel.get_by_label("Your answer").fill("trav")
        page.reload()
        expect(row(other)).to_contain_text("It gets team 3")
        expect(panel.get_by_label("Your answer")).to_have_value("trav")

        unseen = served.shop.post("/ask", json=message(20, 16)).json()["case"]
        panel.get_by_label("Your answer").fill("travel")
        page.keyboard.press("Enter")
        panel.get_by_role("button", name="Make “travel” a new class").click()
        expect(panel).to_contain_text(f"travel for {len(rest) + 1} cases.")
        assert answer_of(served, raced) == (None, None)

        with stopped_workers() as labels:
            served.bob.post(f"/reviews/{raced}?wait=0", json={"question": "team", "value": "travel"})
            page.route("**/rulings?wait=*", lambda route: route.abort(), times=1)
            panel.get_by_role("button", name="Rule on").click()
            page.route("**/rulings?wait=*", lambda route: route.continue_(url=f"{served.address}/rulings?wait=0"))
            panel.get_by_role("button", name="Send again").click()
            expect(panel).to_contain_text(f"{len(rest) + 1} cases waiting for the workers")
            expect(page.locator(".members > li").first).to_contain_text("bob has ruled on team already")
            assert unseen not in {label.case for _, label in labels}
        page.clock.run_for(2000)
        expect(panel).to_contain_text(f"{len(rest) + 1} cases taken")
        expect(panel).to_contain_text("2 cases left open")
        assert [answer_of(served, case)[0] for case in (held, left, other, rest[0])] == [None, None, "team 3", "travel"]

        page.goto("/#/theme/team/gone")
        expect(page.get_by_text("This theme has no open cases")).to_be_visible()
