import pytest

from tests.processors.building import ORDER, part, shop
from vouchline import InvalidEvent
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.audit.verify import verify
from vouchline.processors.engine.labels import entry_of, join
from vouchline.processors.engine.pipeline import STAGES
from vouchline.processors.state.store import MemoryStore
from vouchline.schemas.chain import Trace, new_case
from vouchline.schemas.events import to_json
from vouchline.schemas.records import Label

SEVERITY = ["decline", "inspect", "refund"]


def under_review(checks, severity=()):
    """An app, and the entry and trace of an order on which it has abstained."""
    app, outcome = shop(severity=severity)
    for index, (result, otherwise, timeout) in enumerate(checks):
        outcome.require(otherwise=otherwise, timeout=timeout)(part(f"check{index}", result))
    outcome.rule(part("unsure", None))
    pipeline = compiled(app).pipeline
    case = pipeline.open(pipeline.reader.read(to_json(ORDER), "", 0), new_case(0), MemoryStore())
    pipeline.run([case], STAGES, runtime(app).context)
    trace = Trace(case.id, pipeline.seal(case, 0))
    return app, entry_of(pipeline.plan, case, pipeline.decision(case, 0), 0), trace


def rule(entry, value):
    return join(entry, Label(id="o1", question="outcome", value=value, by="desk"), 1)


def test_only_the_first_ruling_makes_a_revision_and_it_replays():
    app, entry, trace = under_review([])
    first = entry["decision"]
    _, revision = rule(entry, "inspect")
    trace.records |= revision.trace
    assert (revision.decision["revision"], revision.decision["answers"]["outcome"]["by"]) == (1, "human")
    assert app.replay(trace).ok
    assert verify(trace, [first, revision.decision]).ok
    assert rule(entry, "inspect") is None
    joined, second = rule(entry, "refund")
    assert (joined["conflict"], second) == ("an earlier ruling by desk said 'inspect'", None)


@pytest.mark.parametrize(
    ("checks", "severity", "allowed"),
    [
        ([(OSError(), "decline", None)], [], SEVERITY),
        ([(False, "inspect", None), (False, "decline", None)], [], ["decline", "inspect"]),
        ([(False, "inspect", None), (False, None, None)], SEVERITY, ["decline", "inspect"]),
        *(
            ([(False, "inspect", None), (OSError(), "decline", None), milder], SEVERITY, ["decline", "inspect"])
            for milder in [(False, "refund", None), (OSError(), "refund", None), (True, "refund", 60)]
        ),
    ],
)
def test_no_ruling_goes_against_a_failed_hard_check(checks, severity, allowed):
    def accepted(value):
        try:
            return rule(under_review(checks, severity)[1], value)[0]["revised"]
        except InvalidEvent:
            return False

    assert list(filter(accepted, SEVERITY)) == allowed
