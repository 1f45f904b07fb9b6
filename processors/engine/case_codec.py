"""A sealed case as JSON, for the next stage to take up in another process."""

from typing import Any

from vouchline.processors.cases.case import Case, Missing, Verdict
from vouchline.processors.cases.model_runs import ModelRun
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.executor import TIMED_OUT, evaluate
from vouchline.schemas.values import AS_IS, dump, parse

_CARRIED = {
    "noted": "trace_values",
    "failed": "failed",
    "via": "fallback_used",
    "seq": "seq",
    "origin": "origin",
    "learned": "model_runs",
    "referred": "referred",
    "refused": "refused",
}
"""The attribute of a case that each stored key holds."""


def pack(pipeline: Pipeline, case: Case) -> bytes:
    plan = pipeline.plan
    rows = [
        q.rule.name for q in plan.learned if q.source and q.rule.name in case.trace_values
    ]  # each holds the document again
    lossy = [
        name for name, noted in case.trace_values.items() if name in rows or not _survives(plan, name, case, noted)
    ]
    return dump(
        {
            "version": pipeline.version,
            "case": (case.id, case.event_id, case.key, case.time),
            "event": case.event.decode(),
            "head": case.head.hex(),
            "verdicts": case.verdicts,
            "lossy": lossy,
            **{key: getattr(case, attribute) for key, attribute in _CARRIED.items()},
            "learned": {question: run.to_stored() for question, run in case.model_runs.items()},
            "noted": case.trace_values | dict.fromkeys(rows),
        }
    )


def unpack(pipeline: Pipeline, packed: bytes) -> tuple[Case, bool]:
    """The case, and whether it must start again from extraction because another catalog began it."""
    plan, found = pipeline.plan, parse(packed)
    case_id, event_id, key, time = found["case"]
    event = found["event"].encode()
    case = Case(case_id, event_id, key, time, event, dict(pipeline.reader.validate(event).__dict__))
    case.seq, case.head, case.origin = found["seq"], bytes.fromhex(found["head"]), found["origin"]
    if found["version"] != pipeline.version:
        case.injected_values = recorded_results(plan, found["noted"], found["failed"])
        return case, True

    for stored, attribute in _CARRIED.items():
        setattr(case, attribute, found[stored])
    case.model_runs = {question: ModelRun.from_stored(run) for question, run in found["learned"].items()}
    case.verdicts = {name: Verdict(*verdict) for name, verdict in found["verdicts"].items()}
    for name in case.trace_values.keys() - found["lossy"]:
        case.facts[name] = plan.steps[name].returns.restore(case.trace_values[name])
    if found["lossy"]:
        evaluate(plan, tuple(found["lossy"]), [case])  # pure, so computing them again changes nothing
    return case, False


def recorded_results(plan: Plan, noted: dict[str, Any], failed: dict[str, str]) -> dict[str, Any]:
    """Of what a case once found, all that running its parts again could not give."""
    given = {name: noted[name] for name in plan.recorded & noted.keys()}
    for name, why in failed.items():
        if name in plan.recorded or why.startswith(TIMED_OUT):
            given[name] = Missing(why)
    return given


def identity(packed: bytes) -> tuple[str, str]:
    """The id and key of a packed case's event."""
    _, event_id, key, _ = parse(packed)["case"]
    return event_id, key


def _survives(plan: Plan, name: str, case: Case, noted: Any) -> bool:
    value, step = case.facts[name], plan.steps[name]
    if (step.part.recorded and name not in case.fallback_used) or (
        type(value) in AS_IS and type(value) is step.returns.hint
    ):
        return True
    try:
        return repr(step.returns.restore(noted)) == repr(value)  # == would take 1 for True
    except ValueError:
        return False
