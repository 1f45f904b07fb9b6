"""Two servers on a real broker."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from tests.deployment import eventually, here
from tests.kafka import notarised, reader_of
from tests.serving.served_app import IBAN, described, faults, opened
from vouchline.schemas import avro
from vouchline.serving.backend.kafka import KafkaBackend

CLAIMS = """
from typing import Literal
from pydantic import BaseModel
from vouchline import App

class Claim(BaseModel):
    id: str | None = None
    amount: int
    iban: str = ""

app = App(NAME, Claim, sensitive=["iban"])

@app.question("outcome", Literal["pay", "hold"]).rule
def by_size(amount: int, iban: str):
    return "pay" if amount < 100 else None
"""


def test_requests_go_through_the_topics(deploy, tmp_path):
    app = deploy(CLAIMS).create_topics(2)
    app.command("keygen")
    with opened(app.load(), reader_of(app)) as one, opened(app.load(), reader_of(app)) as other:
        document = one.ann.get("/openapi.json").json()
        get = lambda path, **names: described(document, path, one.ann.get(path.format(**names)))  # noqa: E731
        ask = lambda **event: one.shop.post("/ask", json=event)  # noqa: E731

        # With no worker up it is pending. Another payload that waits behind it must not get its decision.
        assert one.shop.post("/ask?wait=0.1", json={"id": "a", "amount": 5}).status_code == 202
        assert one.nobody.get("/ready").status_code == 200
        with ThreadPoolExecutor() as pool:
            rival = pool.submit(ask, id="a", amount=6)
            app.run()
        assert rival.result().status_code == 409
        first = described(document, "/ask", ask(id="a", amount=5))
        assert [first] == app.read(count=1) == [other.shop.post("/ask", json={"id": "a", "amount": 5}).json()]
        unnamed = ask(amount=7).json()
        assert get("/decisions/{id}", id=unnamed["id"]) == unnamed

        case = ask(id="big", amount=500, iban=IBAN).json()["case"]
        eventually(lambda: all(served.ann.get("/reviews").json()["open"] for served in (one, other)))
        assert get("/reviews")["reviews"][0]["event"] == {"id": "big", "amount": 500, "iban": "***"}
        with ThreadPoolExecutor() as pool:
            rule = lambda who, value: who.post(f"/reviews/{case}", json={"question": "outcome", "value": value})  # noqa: E731
            ann, bob = pool.map(rule, [one.ann, other.bob], ["pay", "hold"])
        assert {ann.status_code, bob.status_code} == {200, 409}
        (revision,) = [decision["answers"]["outcome"] for decision in app.read(count=4) if decision["revision"]]
        assert (revision["value"], revision["reasons"][0]) == (
            ("pay", "ruled by ann") if ann.status_code == 200 else ("hold", "ruled by bob")
        )
        assert get("/cases/{case}", case=case)["replay"]["status"] == "ok"
        (receipt := tmp_path / "receipt.json").write_bytes(
            eventually(lambda: (got := one.ann.get(f"/cases/{case}/receipt")).status_code == 200 and got.content)
        )
        assert here("verify", receipt, "--key", app.directory / f"{app.name}.pub").returncode == 0

        (letter,) = get("/dead")["letters"]
        assert (letter["reason"].startswith("conflict"), letter["text"]) == (True, "***")
        assert [one.ann.post(f"/dead/{name}/redrive").status_code for name in (letter["letter"], "x")] == [202, 404]
        assert eventually(lambda: get("/dead")["letters"])[0]["at"] > letter["at"]  # it conflicts again

        topics = one.shop.get("/asyncapi.json").json()
        for short in ("events", "decisions", "reviews", "labels", "dead", "checkpoints"):
            told = next(iter(topics["channels"][app.topic(short)]["messages"].values()))["payload"]
            assert [fault for value in app.read(short, 1) if value for fault in faults(topics, told, value)] == []

        gone = ask(id="gone", amount=987654).json()["case"]
        app.command("erase", "--case", gone, "--wait", "0", "--state-dir", app.directory / "elsewhere")
        eventually(lambda: one.shop.get("/decisions/gone").status_code == 404)
        assert one.ann.post(f"/reviews/{gone}", json={"question": "outcome", "value": "pay"}).status_code == 404
        assert get("/cases/{case}", case=gone)["replay"]["status"] == "erased"
        paths = "/reviews", "/decisions", f"/cases/{gone}", f"/cases/{gone}/flips", f"/cases/{gone}/receipt"
        seen = [one.ann.get(path) for path in paths]
        assert [got.url.path for got in seen if "987654" in got.text or got.status_code >= 500] == []


def test_the_loser_of_a_race_teaches_nothing_and_a_cut_revision_is_missed_by_the_notary(deploy):
    app = deploy(CLAIMS).create_topics(1)
    app.command("keygen")
    app.run()
    with opened(app.load(), reader_of(app)) as one:
        case = one.shop.post("/ask", json={"id": "big", "amount": 500}).json()["case"]
        eventually(lambda: one.ann.get("/reviews").json()["open"])
        send = KafkaBackend.label

        def behind_another(backend, label):
            send(backend, label.model_copy(update={"by": "bob", "value": "hold"}))
            return send(backend, label)

        with patch.object(KafkaBackend, "label", behind_another):
            lost = one.ann.post(f"/reviews/{case}", json={"question": "outcome", "value": "pay"})
        assert (lost.status_code, "ruled by bob" in lost.text) == (409, True)
        joined = [avro.published("joined").decode(record.value()) for record in app.messages("_joined", 1)]
        assert [(j["by"], j["kind"]) for j in joined] == [("bob", "ruling")]
        notarised(app, 5)
        assert one.ann.get(f"/cases/{case}").json()["replay"]["status"] == "ok"

        app.produce(None, topic="trace", key=f"{case}/4", partition=0)
        app.produce(None, topic="trace", key=f"{case}/v4", partition=0)
        assert "link 4 is in the notary's log" in one.ann.get(f"/cases/{case}").json()["replay"]["detail"]
