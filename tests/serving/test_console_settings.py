import re

from playwright.sync_api import expect

from tests.serving.served_app import TOKENS, opened
from tests.serving.settings_app import AMOUNTS, TABLE, ask, cards, outcome, previewed

CEILING = "/settings/parameters/ceiling"


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def test_an_admin_previews_and_saves_a_parameter_and_a_reviewer_only_previews(tmp_path, page_on):
    with opened(cards(tmp_path)) as served:
        for eur in AMOUNTS:
            ask(served, eur)
        page = page_on(served.address, TOKENS["ada"], timezone_id="Europe/Berlin")
        page.goto("/#/settings")
        card = page.get_by_role("region", name="ceiling")
        value = card.get_by_label("New value")

        def preview(text):
            value.fill(text)
            value.press("Enter")

        expect(value).to_have_value("500")
        preview("lots")
        expect(card.get_by_role("alert")).to_contain_text("ceiling is of type Decimal (>= 100)")
        preview("800")
        expect(card).to_contain_text("2 of 7 cases would change")
        expect(card).to_contain_text("It covers all that is stored: 7 cases")
        expect(card.get_by_role("row").filter(has_text="outcome")).to_contain_text("decline → approve")
        card.get_by_role("link", name="p600").click()
        expect(page).to_have_url(re.compile("#/case/"))
        page.go_back()

        served.ada.post(CEILING, json=previewed(served.ada, CEILING, {"value": 650}))
        button(card, "Save it").click()
        expect(card.get_by_role("alert")).to_contain_text("It was not saved: ada changed ceiling at")
        preview("800")
        expect(card).to_contain_text("1 of 7 cases would change")
        value.fill("8000")
        expect(button(card, "Save it")).to_have_count(0)
        preview("800")
        button(card, "Save it").click()
        expect(card.locator("dd").first).to_contain_text("800 · set by ada")
        assert outcome(served, 700, "after") == "approve"

        card.get_by_label("From").fill("2999-07-01T12:00")
        preview("100")
        button(card, "Schedule it").click()
        button(card, "Take back…").click()
        button(card, "Schedule it").click()
        expect(card).to_contain_text("History: 4 changes")
        (listed,) = served.ann.get("/settings").json()["parameters"]
        assert [(one["value"], one["from"], one["status"]) for one in listed["changes"][2:]] == [
            ("100", "2999-07-01T10:00:00.000Z", "replaced"),
            ("800", "2999-07-01T10:00:00.000Z", "to come"),
        ]

        page = page_on(served.address, TOKENS["ann"])
        page.goto("/#/settings")
        page.get_by_label("New value").fill("100")
        page.keyboard.press("Enter")
        expect(button(page, "Save it")).to_be_disabled()


def test_a_table_is_edited_by_cell_and_row_with_its_checks_and_diffs_before_it_is_saved(tmp_path, page_on):
    markup = "<img src=x onerror=alert(1)>"
    with opened(cards(tmp_path)) as served:
        for eur in AMOUNTS:
            ask(served, eur)
        page = page_on(served.address, TOKENS["ada"], viewport={"width": 390, "height": 800})
        page.goto("/#/settings")
        card = page.get_by_role("region", name="The table of outcome")
        checks = card.get_by_role("list", name="Checks")

        def cell(row, title):
            return card.get_by_label(f"Row {row}, {title}")

        expect(checks).to_contain_text("No gap")
        cell(3, "eur").fill("60-100")
        expect(cell(3, "eur")).to_have_attribute("aria-invalid", "true")
        expect(button(card, "Preview")).to_be_disabled()
        cell(3, "eur").fill("[60..100]")
        expect(checks).to_contain_text("there is a gap")
        expect(checks).to_contain_text("row 3 and row 6 overlap")
        expect(card.locator("th[data-problem=warning]")).to_have_text(["3", "6"])
        cell(3, "eur").fill("[60..100)")

        button(card, "Remove row 4").click()
        button(card, "Add a row").click()
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type("< 60")
        cell(7, "outcome").fill("review")
        cell(7, "note").fill(markup)
        page.keyboard.press("Alt+ArrowUp")
        expect(cell(6, "note")).to_be_focused()
        button(card, "Move row 6 up").click()
        expect(checks).to_contain_text("No gap")
        expect(card.locator(".changes .badge")).to_have_text(["changed", "removed", "added"])
        expect(card.locator(".changes")).to_contain_text(markup)

        button(card, "Preview").click()
        expect(card).to_contain_text("1 of 7 cases would change")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        with page.expect_download() as download:
            button(card, "Download").click()
        button(card, "Save the table").click()
        expect(page.locator("#said")).to_contain_text("limits.csv is saved, and in force")
        expect(card).to_contain_text("History: 1 change")
        expect(button(card, "Discard changes")).to_be_disabled()
        wanted = TABLE.replace("< 100;", "[60..100);").replace("# agreed with risk\r\n", "")
        wanted = wanted.replace("[100..ceiling];silver", f"< 60;-;review;{markup}\r\n[100..ceiling];silver")
        assert (tmp_path / "limits.csv").read_bytes() == download.value.path().read_bytes() == wanted.encode()
        assert outcome(served, 50, "after") == "review"

        former = {"name": "former.csv", "mimeType": "text/csv", "buffer": TABLE.encode()}
        card.locator("input[type=file]").set_input_files(former)
        expect(cell(3, "eur")).to_have_value("< 100")
        button(card, "Preview").click()
        button(card, "Save the table").click()
        expect(card).to_contain_text("History: 2 changes")
        assert outcome(served, 50, "again") == "approve"
