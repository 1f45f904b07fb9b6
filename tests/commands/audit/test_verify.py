import json

import pytest

from tests.apps import PAYMENTS
from vouchline.schemas import chain


@pytest.fixture
def app(deploy):
    app = deploy(PAYMENTS)
    run = app.run()
    app.produce({"id": "small", "amount": 5, "note": "\x1b[2Jtwo words"}, {"id": "large", "amount": 2000})
    app.decided = {decision["id"]: decision for decision in app.read(count=2)}
    run.kill()
    return app


def overwrite(app, key, value):
    app.produce(value, topic="trace", key=key, partition=chain.partition_of(key))


def test_explain_shows_the_reasons_and_why_each_part_ran_or_did_not(app):
    text = app.command("explain", "large").stdout
    assert 'outcome: "refuse" (forced, by s1)' in text
    assert "within_limit = false   hard check within_limit(amount); required by outcome" in text
    assert "by_size (rule): outcome was settled by within_limit" in text
    assert "\x1b" not in app.command("explain", "small").stdout
    (story,) = app.command("explain", app.decided["small"]["case"], "--json").json()
    assert story["parts"]["words"].items() >= {"value": 2, "reads": ["note"], "why": "read by by_size"}.items()
    unknown = app.command("explain", "nobody")
    assert unknown.returncode == 2 and "no case with the id 'nobody'" in unknown.stderr


def test_an_altered_value_is_found_and_named(app):
    assert app.command("verify").returncode == app.command("replay").returncode == 0
    key = f"{app.decided['large']['case']}/v0"
    salt, payloads = chain.read_values(next(m.value() for m in app.messages("trace") if m.key() == key.encode()))
    payloads[0] = payloads[0].replace(b'"within_limit":false', b'"within_limit":true')
    overwrite(app, key, chain.write_values(salt, payloads))
    assert app.command("verify").returncode == app.command("explain", "large").returncode == 1
    finding, summary = app.command("replay", "--json").json()
    assert finding.items() >= {"status": "altered", "stage": "extraction", "fact": "within_limit"}.items()
    assert summary == {"cases": 2, "statuses": {"ok": 1, "altered": 1}, "signed": 0}


def test_erased_values_are_told_from_a_missing_link(app):
    overwrite(app, f"{app.decided['small']['case']}/v0", None)
    assert app.command("replay").returncode == 0
    overwrite(app, f"{app.decided['large']['case']}/2", None)
    assert app.audit("verify") == app.audit("replay") == {"erased": 1, "missing": 1}


def test_a_forged_decision_is_found(app):
    forged = json.loads(json.dumps(app.decided["large"]).replace("refuse", "pay"))
    app.produce(forged, forged | {"case": "0-" + "0" * 28}, b"junk", topic="decisions")
    assert app.audit("verify") == {"ok": 1, "altered": 1, "missing": 2}


def test_changed_code_is_named_with_the_answers_that_it_would_change(app):
    app.edit("LIMIT = 1000", "LIMIT = 3000  # raised")
    replayed = app.command("replay")
    assert replayed.returncode == 1
    assert "code changed: within_limit; outcome was 'refuse' and would be 'hold'" in replayed.stdout
    assert app.command("verify").returncode == 0
    assert "(forced, by s1)" in app.command("explain", "large").stdout
