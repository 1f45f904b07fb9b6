"""Approvals through a server with no broker."""

from tests.processors.engine.test_approvals import LARGE, payments
from tests.serving.served_app import described, opened, ruling


def test_two_reviewers_rule_and_then_correct_and_a_note_is_masked_meanwhile():
    with opened(payments(approval=True)) as served:
        case = served.shop.post("/ask", json=LARGE).json()["case"]
        path, document = f"/reviews/{case}", served.ann.get("/openapi.json").json()
        for value, kind, reason in [("approve", "ruling", "ruled by bob"), ("hold", "correction", "corrected by bob")]:
            first = ruling(value=value) | {"kind": kind, "note": f"I rang {LARGE['iban']}"}
            for _ in range(2):
                waiting = served.ann.post(path, json=first)
                assert (waiting.status_code, waiting.json()["state"]) == (202, "awaits approval")
            shown = described(document, "/reviews/{case}", served.bob.get(path))["questions"]["outcome"]
            assert [shown["proposed"][key] for key in ("by", "value", "note")] == ["ann", value, "I rang ***"]
            answer = served.bob.post(path, json=ruling(value=value)).json()["answers"]["outcome"]
            assert (answer["value"], answer["reasons"][:2]) == (value, [reason, "proposed by ann"])
        story = served.bob.get(f"/cases/{case}")
        assert (story.json()["replay"]["status"], LARGE["iban"] in story.text) == ("ok", False)
