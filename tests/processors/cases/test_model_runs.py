import pytest

from tests.processors.learning.scripted import Slow, at_the_gate, desk, examples, not_fraud
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.engine.case_codec import pack, unpack
from vouchline.schemas.values import parse


@pytest.fixture(scope="module")
def app():
    app, topic = desk(max_error=0.1, slow=Slow(), audit=1)
    topic.require(not_fraud)
    app.fit([*examples(600), *examples(400, sure=0.6)])
    return app


@pytest.mark.parametrize(
    ("ticket", "stages", "stored_keys"),
    [
        ({}, [], ["s1", "met", "stake", "answer", "review"]),
        ({"sure": 0.6}, [], ["s1", "met", "review", "referral"]),
        ({"sure": 0.6, "second": "fraud"}, ["repair"], ["s1", "met", "review", "referral", "rounds"]),
    ],
)
def test_a_model_run_is_packed_under_the_releases_keys_and_comes_back_whole(app, ticket, stages, stored_keys):
    pipeline, case = compiled(app).pipeline, at_the_gate(app, **ticket)
    pipeline.run([case], stages, runtime(app).driver.context)
    packed = pack(pipeline, case)
    assert list(parse(packed)["learned"]["topic"]) == stored_keys
    again, _ = unpack(pipeline, packed)
    assert again.model_runs == case.model_runs
    assert pack(pipeline, again) == packed
