"""What the store and the report make of a corrected ruling."""

from tests.processors.engine.harness import Harness
from tests.processors.engine.test_corrections import correct
from tests.processors.learning.scripted import desk, examples
from tests.sinks.test_store import load, read
from vouchline.processors.app.app import compiled
from vouchline.schemas.framing import Framer
from vouchline.sinks.duckdb.scores import Scores
from vouchline.sinks.report.queries import figures


def test_the_true_answer_and_the_verdict_on_an_audit_are_those_of_the_correction(tmp_path):
    app, _ = desk(max_error=0.05, audit=1)
    app.fit(examples(600))
    engine = Harness(app)
    engine.send({"guess": "card"})
    steps = [engine.label(id="t1", question="topic", value="loan", by="ann"), correct(engine, "card", "topic")]
    framer, path = Framer("joined", "", True, None), tmp_path / "store.duckdb"

    canary = {"canary": {"version": "v", "share": 0.1, "beside": "w"}}  # only a store with a trial is scored

    def stored(*steps):
        load(path, *(("_joined", one["case"], framer.encode(one)) for step in steps for one in step.joined))
        with read(path) as store:
            Scores(store, compiled(app)).all()
            truths = store.all("select label from truths")
        with read(path) as store:
            (labels,) = figures(store)["labels"]
        return truths, labels["fair"], labels["wrong"]

    load(path, *(("decisions", None, one | canary) for one in engine.decisions))
    assert stored(steps[0]) == ([("loan",)], 1, 1)
    assert stored(steps[1]) == ([("card",)], 1, 0)
    assert stored(engine.label(id="t1", question="topic", kind="retract", by="bob")) == ([], 1, 0)
