import io
import json
import subprocess
from base64 import b64decode, b64encode
from contextlib import closing
from pathlib import Path

import pytest
from openpyxl import Workbook

from tests.deployment import eventually
from tests.serving.served_app import IBAN, described, opened
from tests.serving.settings_app import (
    AMOUNTS,
    SMALL_ONES_TO_REVIEW,
    SOURCE,
    TABLE,
    ask,
    cards,
    edit,
    groups,
    outcome,
    previewed,
)
from vouchline.commands.audit.app_versions import AppVersions
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.audit.replay import replay_under
from vouchline.processors.deploys.supplement import supplement_of
from vouchline.processors.deploys.table_history import TableHistory
from vouchline.schemas.supplements import supplement_key
from vouchline.serving.settings import trials
from vouchline.streams.kafka.connection import Connection
from vouchline.streams.kafka.reader import Reader

CEILING, OUTCOME = "/settings/parameters/ceiling", "/settings/tables/outcome"


def save(served, path, draft):
    response = served.ada.post(path, json=previewed(served.ada, path, draft))
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response):
    return response.status_code, response.json()["detail"]


def test_a_parameter_is_previewed_against_the_value_in_force_and_saved_only_as_previewed(tmp_path, monkeypatch):
    with opened(cards(tmp_path)) as served:
        document = served.ann.get("/openapi.json").json()
        for eur in AMOUNTS:
            ask(served, eur)
        response = served.ann.post(f"{CEILING}/preview", json={"text": "800"})
        preview = described(document, "/settings/parameters/{name}/preview", response)
        assert groups(preview) == {("decline", "approve"): ["p600", "p700"]}
        assert [preview["diffs"][0][key] for key in ("changed", "compared", "cut_by")] == [2, 7, None]

        draft = {"text": "800", "previewed": preview["previewed"]}
        assert served.ann.post(CEILING, json=draft).status_code == 403
        assert served.ada.post(CEILING, json={"text": "800"}).status_code == 422
        assert "not the change that was previewed" in served.ada.post(CEILING, json=draft | {"text": "8000"}).text
        assert outcome(served, 600, "before") == "decline"
        described(document, "/settings/parameters/{name}", served.ada.post(CEILING, json=draft))
        assert outcome(served, 600, "after") == "approve"
        status, why = refusal(served.ada.post(CEILING, json=draft))
        assert status == 409 and why.startswith("ada changed ceiling at ")

        # The stored answers of p600 and p700 are those of 500, and going back to that changes them all the same.
        back = served.ann.post(f"{CEILING}/preview", json={"value": 500}).json()
        assert [back["diffs"][0][key] for key in ("changed", "outdated")] == [4, 3]
        assert [*groups(back)] == [("approve", "decline")]

        save(served, CEILING, {"value": 100, "from": "2999-01-01T01:00:00+01:00"})
        assert outcome(served, 600, "still") == "approve"
        (listed,) = described(document, "/settings", served.ann.get("/settings"))["parameters"]
        assert (listed["type"], listed["default"], listed["in_force"]["value"]) == ("Decimal (>= 100)", "500", "800")
        assert [(one["by"], one["status"]) for one in listed["changes"]] == [("ada", "in force"), ("ada", "to come")]
        assert "only until 2999-01-01T00:00:00.000Z" in served.ann.post(f"{CEILING}/preview", json={"value": 900}).text

        for bad, why in [
            ({"text": "1,5"}, "ceiling is of type Decimal (>= 100): Input should be a valid decimal"),
            ({"value": 99}, "greater than or equal to 100"),
            ({"value": 200, "from": "2027-01-01T00:00"}, "timezone"),
            ({}, "either a value, or a text"),
        ]:
            status, said = refusal(served.ann.post(f"{CEILING}/preview", json=bad))
            assert status == 422 and why in said

        for limit, bound, cut_by, compared in [("MOST_CASES", 3, "number", 3), ("SECONDS", -1, "time", 1)]:
            monkeypatch.setattr(trials, limit, bound)
            preview = served.ann.post(f"{CEILING}/preview", json={"value": 100}).json()
            assert (preview["diffs"][0]["cut_by"], preview["diffs"][0]["compared"]) == (cut_by, compared)
            assert "still" in groups(preview)["approve", "decline"]


def test_what_the_trace_cannot_tell_is_counted_as_unknown(tmp_path):
    more = """
from datetime import timedelta
from vouchline import Count

@app.fact
def large(eur: Decimal, ceiling: Decimal) -> bool:
    return eur > ceiling

app.aggregate("larges", Count(), by="tier", within=timedelta(days=1), where="large")
app.question("busy", bool).rule(lambda larges: larges > 1)
app.question("gift", bool).limit(True, to=2, per="tier", otherwise=False).rule(lambda eur: eur > 100)
"""
    with opened(cards(tmp_path, more=more)) as served:
        for eur in AMOUNTS:
            ask(served, eur)
        (diff,) = served.ann.post(f"{CEILING}/preview", json={"value": 800}).json()["diffs"]
        assert (diff["changed"], diff["unknown"]) == (2, 5)
        assert {one["question"] for one in diff["groups"] if one["unknown"]} == {"busy"}

        save(served, CEILING, {"value": 800})
        (diff,) = served.ann.post(f"{OUTCOME}/preview", json=edit(served, SMALL_ONES_TO_REVIEW)).json()["diffs"]
        assert (diff["changed"], diff["unknown"]) == (2, 0)
        save(served, OUTCOME, edit(served, SMALL_ONES_TO_REVIEW))
        answers = ask(served, 400)["answers"]
        assert (answers["busy"]["value"], answers["gift"]["value"]) == (True, False)  # the counts are kept


def test_a_saved_table_decides_on_every_server_keeps_its_format_and_replays(tmp_path):
    more = """
import numpy as np
encoder = lambda texts: np.ones((len(texts), 1))
app.for_messages("desk", {"outcome": "Is it paid?"}, given=["eur", "tier"], encoder=encoder)
"""
    app, file = cards(tmp_path, more=more), tmp_path / "limits.csv"
    file.chmod(0o640)
    with opened(app) as served, opened(load_app(f"{tmp_path}/cards.py")) as other:
        document = served.ann.get("/openapi.json").json()
        old, *_ = (ask(served, eur) for eur in AMOUNTS)
        stale = previewed(other.ada, OUTCOME, edit(other, {7: [None, None, "review"]}))

        bad = edit(served, {3: ["100-500", "golden", None, "=1+1"], 7: [None, None, ""]})
        checked = described(
            document, "/settings/tables/{question}/check", served.ann.post(f"{OUTCOME}/check", json=bad)
        )
        assert sorted((*one["rows"], one["column"]) for one in checked["problems"]) == [(3, 0), (3, 1), (3, 3), (7, 2)]
        assert served.ada.post(f"{OUTCOME}/preview", json=bad).status_code == 422
        crossing = served.ann.post(f"{OUTCOME}/check", json=edit(served, {3: ["[10..100]"]})).json()["problems"]
        assert [one["rows"] for one in crossing if "overlap" in one["text"]] == [[3, 6]]
        assert any("there is a gap" in one["text"] for one in crossing)

        draft = edit(served, {3: ["[60..100)"]})
        draft["rows"] = [draft["rows"][-1], *draft["rows"][:-1], {"was": None, "cells": ["< 60", "-", "review", "a;b"]}]
        changes = served.ann.post(f"{OUTCOME}/check", json=draft).json()["changes"]
        assert {(one["kind"], one["was"], one["now"]) for one in changes} == {
            ("moved", 7, 3),
            ("changed", 3, 4),
            ("added", None, 8),
        }
        response = served.ann.post(f"{OUTCOME}/preview", json=draft)
        preview = described(document, "/settings/tables/{question}/preview", response)
        assert [(one["app"], one["changed"]) for one in preview["diffs"]] == [("cards", 1), ("desk", 0)]
        assert served.ann.post(OUTCOME, json=draft | {"previewed": preview["previewed"]}).status_code == 403
        assert file.read_bytes() == TABLE.encode()

        assert {one["state"] for one in save(served, OUTCOME, draft)["deployments"]} == {"in force"}
        assert file.stat().st_mode & 0o777 == 0o640
        assert file.read_bytes().decode() == (
            "\ufeffLimits for cards;;;\r\neur;tier;outcome;note\r\n> ceiling;-;decline;\r\n"
            "[60..100);-;approve;small ones\r\n# agreed with risk\r\n"
            '[100..ceiling];gold;approve;"yes; really"\r\n[100..ceiling];silver;review;\r\n< 60;-;review;"a;b"\r\n'
        )
        new, loaded = ask(served, 50, "new"), load_app(f"{tmp_path}/cards.py")
        assert (new["answers"]["outcome"]["value"], new["version"]) == ("review", loaded.version)
        message = served.shop.post("/ask-text", json={"text": "Is it paid?", "eur": 50}).json()
        assert message["answers"]["outcome"]["value"] == "review"
        assert message["version"] == runtime(loaded).for_messages.compiled.version
        for decision in (old, new):
            assert served.ann.get(f"/cases/{decision['case']}").json()["replay"]["status"] == "ok"

        eventually(lambda: other.ann.get("/app").json()["version"] == loaded.version)
        assert outcome(other, 50, "elsewhere") == "review"
        status, why = refusal(other.ada.post(OUTCOME, json=stale))
        assert status == 409 and why.startswith("ada changed limits.csv at ")
        (table,) = other.ann.get("/settings").json()["tables"]
        assert [(one["by"], one["version"]) for one in table["history"]] == [("ada", loaded.version)]


def test_an_edit_outside_the_console_waits_and_what_only_a_deploy_may_do_is_refused(tmp_path):
    app, file = cards(tmp_path), tmp_path / "limits.csv"
    with opened(app) as served:
        draft = previewed(served.ada, OUTCOME, edit(served, SMALL_ONES_TO_REVIEW))
        file.write_bytes(TABLE.replace("< 100;-;approve", "< 100;-;decline").encode())
        assert "changed outside the console" in refusal(served.ada.post(OUTCOME, json=draft))[1]
        (table,) = served.ann.get("/settings").json()["tables"]
        assert table["edited_outside"] and outcome(served, 50, "a") == "approve"
        assert served.ann.get("/settings").json()["deployments"][0]["state"] == "not deployed"
        save(served, OUTCOME, {"digest": table["digest"]})
        assert outcome(served, 50, "b") == "decline"

        save(served, OUTCOME, edit(served, {3: [None, None, "-"]}))
        case = ask(served, 50, "open")["case"]
        save(served, OUTCOME, edit(served, {3: [None, None, "approve"]}))
        assert served.ann.post(f"/reviews/{case}", json={"question": "outcome", "value": "decline"}).status_code == 200
        assert served.ann.get(f"/cases/{case}").json()["replay"]["status"] == "ok"

        save(served, CEILING, {"value": 800})
        draft = edit(served, {5: ["[100..800]"], 6: ["[100..800]"], 7: ["> 800"]})
        status, why = refusal(served.ada.post(OUTCOME, json=previewed(served.ada, OUTCOME, draft)))
        assert status == 409 and "It would lose the parameter ceiling" in why

        file.write_text("eur,tier,outcom\n")
        (table,) = served.ann.get("/settings").json()["tables"]
        assert table["grid"] is None and "no row has the title outcome" in table["problem"]


def test_a_workbook_is_replaced_whole_and_never_rewritten(tmp_path):
    def workbook(answer):
        book, content = Workbook(), io.BytesIO()
        for row in (["eur", "outcome"], ["<= ceiling", answer], ["> ceiling", "decline"]):
            book.active.append(row)
        book.save(content)
        return content.getvalue()

    first, second = workbook("approve"), workbook("review")
    with opened(cards(tmp_path, first, file="limits.xlsx")) as served:
        draft = edit(served, {2: [None, "review"]})
        assert "upload it" in refusal(served.ada.post(f"{OUTCOME}/check", json=draft))[1]
        base = {"digest": draft["digest"]}
        assert b64decode(served.ann.post(f"{OUTCOME}/file", json=base).json()["content"]) == first
        wrong = served.ada.post(f"{OUTCOME}/check", json=base | {"content": b64encode(TABLE.encode()).decode()})
        assert "it is no Excel workbook" in wrong.json()["problems"][0]["text"]
        save(served, OUTCOME, base | {"content": b64encode(second).decode()})
        assert outcome(served, 50, "a") == "review" and (tmp_path / "limits.xlsx").read_bytes() == second


def test_a_masked_value_is_neither_shown_nor_found_by_trying(tmp_path):
    table = f"iban,eur,outcome\n{IBAN},-,decline\n# {IBAN} is blocked\n-,<= ceiling,approve\n-,> ceiling,review\n"
    with opened(cards(tmp_path, table)) as served:
        ask(served, 600, iban=IBAN), ask(served, 700, iban="FR76")
        draft = edit(served, {2: [None, "> 10"]})
        said = [
            served.ada.get("/settings"),
            *(served.ada.post(f"{OUTCOME}/{step}", json=draft) for step in ("check", "preview", "file")),
        ]
        assert [one.status_code for one in said] == [200, 200, 200, 409]
        assert "iban = ***" in said[1].text and not [one for one in said if IBAN in one.text]
        assert served.ann.post(f"{OUTCOME}/check", json=edit(served, {4: ['"FR76"']})).status_code == 409
        assert groups(served.ann.post(f"{CEILING}/preview", json={"value": 800}).json()) == {("review", "approve"): []}
        assert (
            "type the whole cell" in served.ada.post(f"{OUTCOME}/preview", json=edit(served, {2: ["***, FR76"]})).text
        )
        save(served, OUTCOME, draft)
        assert (tmp_path / "limits.csv").read_text() == table.replace(",-,decline", ",> 10,decline")


def test_a_sensitive_parameter_is_masked_in_its_history_and_in_a_table_s_checks(tmp_path):
    cards(tmp_path, "eur,outcome\n< ceiling,approve\n> ceiling,decline\n")
    source = tmp_path / "cards.py"
    source.write_text(source.read_text().replace('["iban"]', '["ceiling"]'))
    with opened(load_app(str(source))) as served:
        assert save(served, CEILING, {"value": "4711.25"})["parameter"]["in_force"]["value"] == "***"
        checked = served.ann.post(f"{OUTCOME}/check", json=edit(served, {})).text
        assert "there is a gap" in checked and "4711.25" not in checked + served.ann.get("/settings").text
        assert served.ann.post(f"{CEILING}/preview", json={"value": 4711}).status_code == 409


def test_a_saved_table_replays_with_the_commit_of_its_code_after_that_has_changed(tmp_path):
    app, source = cards(tmp_path), tmp_path / "cards.py"
    for arguments in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-ma"]):
        subprocess.run(["git", *arguments], cwd=tmp_path, check=True, capture_output=True)
    with opened(app) as served:
        save(served, OUTCOME, edit(served, SMALL_ONES_TO_REVIEW))
    trace, supplement = app.decide({"id": "p", "eur": 50}).trace, supplement_of(compiled(app))
    source.write_text(source.read_text().replace("default=500", "default=5000"))
    with closing(AppVersions(str(source), [], from_git=True)) as versions:
        versions.fetch(app.version, {supplement_key(supplement).decode(): json.dumps(supplement).encode()})
        assert replay_under(versions, compiled(versions.app).manifest, trace).status == "ok"


def test_the_first_format_of_the_history_opens(tmp_path):
    history = TableHistory(compiled(cards(tmp_path)))
    history.folder.mkdir()
    stored = Path(__file__).parents[1].joinpath("fixtures", "table-history-1.jsonl").read_text()
    (history.folder / "changes.jsonl").write_text(stored + '{"format": 1, "at": "cut sh')
    assert [one.model_dump() for one in history.changes()] == [json.loads(stored)]


@pytest.mark.soak
def test_a_saved_parameter_and_a_saved_table_reach_a_worker(deploy, monkeypatch):
    deployed = deploy(SOURCE)
    (deployed.directory / "limits.csv").write_bytes(TABLE.encode())
    deployed.create_topics(2)

    def states():
        return [one["state"] for one in served.ann.get("/settings").json()["deployments"]]

    with opened(deployed.load(), Reader(Connection(deployed.bootstrap))) as served:
        assert states() == ["not deployed"]
        run = deployed.run()
        old, *_ = (ask(served, eur) for eur in AMOUNTS)
        assert states() == ["in force"]

        preview = served.ann.post(f"{CEILING}/preview", json={"value": 800}).json()
        assert groups(preview) == {("decline", "approve"): ["p600", "p700"]}
        assert (preview["diffs"][0]["compared"], preview["diffs"][0]["cut_by"]) == (7, None)
        assert deployed.command("set", "ceiling=650", "--by", "cli").returncode == 0
        late = served.ada.post(CEILING, json={"value": 800, "previewed": preview["previewed"]})
        assert refusal(late)[1].startswith("cli changed ceiling")
        save(served, CEILING, {"value": 800})
        assert outcome(served, 700, "raised") == "approve"
        with monkeypatch.context() as patched:
            patched.setattr(trials, "MOST_CASES", 2)
            preview = served.ann.post(f"{CEILING}/preview", json={"value": 100}).json()
            assert preview["diffs"][0]["cut_by"] == "number" and groups(preview) == {("approve", "decline"): ["raised"]}

        draft = previewed(served.ada, OUTCOME, edit(served, SMALL_ONES_TO_REVIEW))
        deployed.edit("default=500", "default=5000")
        assert "has changed since this server started" in refusal(served.ada.post(OUTCOME, json=draft))[1]
        deployed.edit("default=5000", "default=500")
        assert served.ada.post(OUTCOME, json=draft).status_code == 200
        served.shop.post("/submit", json={"id": "new", "eur": 50})
        new = eventually(lambda: (found := served.shop.get("/decisions/new")).is_success and found.json())
        assert new["answers"]["outcome"]["value"] == "review"
        run.await_log("ada has saved the decision table of outcome")
        assert states() == ["in force"]
        for decision in (old, new):
            assert served.ann.get(f"/cases/{decision['case']}").json()["replay"]["status"] == "ok"
        assert deployed.audit() == {"ok": 9}

        # What a worker on another machine writes, which still has the former file.
        deployed.produce(old | {"id": "far", "case": "elsewhere"}, topic="decisions")
        assert states() == ["partly deployed"]

        deployed.produce({"format": 1, "version": "trial", "canary": {}}, topic="_catalogs", key="supplement/trial/0")
        preview = served.ann.post(f"{OUTCOME}/preview", json=edit(served, {3: [None, None, "approve"]})).json()
        assert "canary" in preview["obstacles"][0]
