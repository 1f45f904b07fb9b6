"""The page for solving in Chromium: in the console, and alone as `vouchline solve --open` shows it."""

import json
import os
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.deployment import PATIENCE, eventually
from tests.llm_server import LLMServer, says
from tests.processors.solving.conftest import in_process  # noqa: F401
from tests.processors.solving.writer import APART, BLUE, HATS, NOT_RED, program, writes
from tests.serving.served_app import opened, orders

QUESTION = "Are there other colours?"


@pytest.mark.usefixtures("in_process")
def test_a_problem_in_words_keeps_its_answers_over_a_reload_and_a_models_error(page_on):
    def judge(problem):
        return {"questions": [] if "only those" in problem and HATS in problem else [QUESTION]}

    repairs = writes(program({NOT_RED: ":- assign(ann, red"}), program(), judge=judge)
    with (
        LLMServer(repairs) as llm,
        opened(orders()[0], tokens=False, VOUCHLINE_MODEL="any", OPENAI_BASE_URL=llm.url) as served,
    ):
        page = page_on(served.address)
        page.goto("/#/solve")
        problem = page.get_by_role("textbox", name="Problem")
        problem.fill(HATS)
        page.keyboard.press("Control+Enter")
        page.get_by_label(QUESTION).fill("No, only those.")
        page.reload()
        expect(problem).to_have_value(HATS)
        expect(page.get_by_label(QUESTION)).to_have_value("No, only those.")

        llm.script = lambda _: says("not JSON")
        page.get_by_role("button", name="Answer").click()
        expect(page.locator(".solution h2")).to_have_text("It could not be solved")
        expect(problem).to_have_value(f"{HATS}\n{QUESTION} No, only those.")
        llm.script = repairs
        page.get_by_role("button", name="Try again").click()
        expect(page.locator(".solution td")).to_have_text(["ann", "blue", "bob", "red"])
        expect(page.locator(".attempts header b")).to_have_text(["First attempt", "Repair 1"])
        expect(page.locator(".attempts li").first).to_contain_text("syntax")

        quotes = APART, NOT_RED, BLUE
        llm.script = writes(program(quotes=quotes), requirements=quotes)
        problem.fill(f"{HATS} {BLUE}.")
        page.get_by_role("button", name="Solve").click()
        expect(page.locator(".conflict mark")).to_have_text(list(quotes))
        expect(page.locator(".conflict .line")).to_have_text(["Line 2", "Line 3", "Line 4"])
        expect(page.locator(".listing li").nth(3)).to_contain_text(BLUE)

        def solve_example(name):
            page.get_by_label("Examples").select_option(name)
            page.get_by_role("button", name="Solve").click()

        solve_example("map")
        expect(page.locator(".graph path")).to_have_count(9)
        expect(page.locator(".graph text").first).to_have_text("new_south_wales")
        solve_example("understaffed")
        expect(page.locator(".counting")).to_contain_text("4 nurses may take at most 5 each, which makes 20 (line 6)")
        page.get_by_role("button", name="Line 6").click()
        selected = problem.evaluate("field => field.value.slice(field.selectionStart, field.selectionEnd)")
        assert selected.endswith("% Nobody works more than 5 shifts")
        problem.fill("assign((ann, day10), a; (ann, day2), b).")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".solution th")).to_have_text(["", "day2", "day10"])
        page.get_by_label("Problem").fill("assign(a, 1).\n% <i id=planted>\n:- assign(a, _).")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".conflict mark")).to_have_text("<i id=planted>")
        page.get_by_role("button", name="Back to my draft").click()
        expect(problem).to_have_value(f"{HATS} {BLUE}.")


def test_solve_open_shows_the_page_alone_with_the_file_filled_in(page_on, tmp_path):
    code = "{ take(1..5) } = 3.\n#maximize { X : take(X) }.\n"
    (tmp_path / "best.lp").write_text(code)
    shown = tmp_path / "shown.json"
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\nprintf \'"%s"\' "$1" > {shown}.part && mv {shown}.part {shown}\n')
    browser.chmod(0o700)
    command = [
        sys.executable,
        "-m",
        "vouchline",
        "solve",
        "--open",
        "--program",
        tmp_path / "best.lp",
        "--seconds",
        "30",
    ]
    environment = os.environ | {"BROWSER": str(browser), "VOUCHLINE_MODEL": ""}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as server:
        try:
            eventually(shown.exists)
            address = json.loads(shown.read_text())
            assert address.startswith("http://127.0.0.1:")
            page = page_on(address)
            page.goto("/")
            expect(page.get_by_role("textbox", name="Problem")).to_have_value(code)
            expect(page.get_by_label("Seconds")).to_have_value("30")
            page.get_by_label("Result predicate").fill("take/1")
            page.keyboard.press("Enter")
            expect(page.locator(".solution")).to_contain_text("A maximum of 12, proved optimal.")
            expect(page.get_by_role("link")).to_have_count(0)
        finally:
            server.send_signal(signal.SIGINT)
        assert b"Traceback" not in server.communicate(timeout=PATIENCE)[1]
