"""Ruling on a case of which only the trace is at hand."""

from vouchline.processors.audit.replay import replay, run_again
from vouchline.processors.audit.verify import last_run, read_chain
from vouchline.processors.engine.decoding import with_typed_value
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.engine.records import CaseEntry
from vouchline.processors.engine.reviews import case_entry
from vouchline.processors.engine.rulings import apply_ruling, close_question, is_open, not_open
from vouchline.schemas.chain import Trace, fresh
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.records import Decision, Label
from vouchline.schemas.values import now


def entry_from_trace(pipeline: Pipeline, trace: Trace) -> CaseEntry:
    """What the engine would have kept of the case. Raises VouchlineError unless the trace replays."""
    if not (finding := replay(pipeline, trace)):
        raise VouchlineError(str(finding))
    links = read_chain(trace)
    rulings = [link.values()["label"] for link in links if link.link.stage == "review"]
    case = run_again(pipeline, trace.case, last_run(links))
    case.seq, case.head = len(links), links[-1].hash
    at = links[-1].link.at
    decision = pipeline.decision(case, at)
    decision["revision"] = len(rulings)
    entry = case_entry(pipeline.plan, case, decision, at)
    for ruling in rulings:
        close_question(entry, ruling["question"], ruling["value"])
    return entry


def rule_on(pipeline: Pipeline, trace: Trace, label: Label) -> Decision:
    """The revision that a ruling makes, with a trace of its own. `trace` is left as it is."""
    label = with_typed_value(label, pipeline.plan.types)
    entry = entry_from_trace(pipeline, trace)
    if not is_open(entry, label.question):
        raise not_open(label.question)
    revision = apply_ruling(entry, label, now(), fresh())
    revised = Trace(trace.case, trace.records | revision.trace, trace.manifests)
    return Decision.of(revision.decision, pipeline.plan.types, revised)
