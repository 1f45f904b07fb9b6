"""Approvals and summaries on the real broker, in Avro."""

from tests.deployment import eventually
from tests.kafka import reader_of
from tests.serving.served_app import described, opened, ruling
from vouchline import Client
from vouchline.schemas import avro

PAYMENTS = """
from typing import Literal
from pydantic import BaseModel
from vouchline import App

class Payment(BaseModel):
    id: str
    amount: int

app = App(NAME, Payment, output="avro")
outcome = app.question("outcome", Literal["approve", "decline"])

@app.fact(recorded=True)
def credit_score() -> int:
    raise ConnectionError

outcome.rule(lambda credit_score: "approve")
outcome.review(approval=["approve"], approval_when=lambda amount: amount > 10_000)
"""


def test_a_client_proposes_a_server_approves_and_other_reviews_keep_their_schema(deploy):
    app = deploy(PAYMENTS).create_topics(2)
    app.run()
    app.produce({"id": "small", "amount": 5}, {"id": "large", "amount": 20_000})
    schemas = {one.value()[:10] for one in app.messages("reviews", 2)}
    assert schemas == {avro.published(name).header for name in ("review2", "review4")}
    Client(app.load(), app.bootstrap).label("large", "outcome", "approve", by="cy", note="I rang the payee")

    with opened(app.load(), reader_of(app)) as served:

        def listed():
            return {one["id"]: one for one in served.ann.get("/reviews").json()["reviews"]}

        assert eventually(lambda: len(now := listed()) == 2 and "proposed" in now["large"]["questions"]["outcome"])
        described(served.ann.get("/openapi.json").json(), "/reviews", served.ann.get("/reviews"))
        small, large = (listed()[name] for name in ("small", "large"))
        assert small["questions"]["outcome"]["missing"] == large["questions"]["outcome"]["missing"] == ["credit_score"]
        assert (len(app.messages("decisions")), app.messages("_joined")) == (2, [])
        revision = served.ann.post(f"/reviews/{large['case']}", json=ruling(value="approve")).json()
    assert revision["answers"]["outcome"]["reasons"][:2] == ["ruled by ann", "proposed by cy"]
    assert "I rang the payee" in app.command("explain", large["case"]).stdout
    assert app.audit() == {"ok": 2}
