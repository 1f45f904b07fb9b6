"""Turning a label on a decision that was made in this process into a lesson for the question's model."""

from typing import Any

from vouchline.processors.audit.reruns import reopen, require_in_time, revisions_in
from vouchline.processors.audit.verify import ChainEntry, last_run, read_chain
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.answers_as_facts import give_as_fact
from vouchline.processors.execution.executor import evaluate
from vouchline.processors.protocols.decider import Lesson
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent


def lesson_from(pipeline: Pipeline, trace: Trace, question: str, value: Any) -> Lesson | None:
    """The lesson that the true answer `value` gives. Raises InvalidEvent for an unknown question or an invalid value.

    It is None if `value` is, if the model was never asked about the case, or if answers of this type teach nothing.
    """
    learned = next((one for one in pipeline.plan.learned if one.name == question), None)
    if learned is None:
        raise InvalidEvent(f"the app has no learned question {question}")
    try:
        answer = None if value is None else learned.type.read(value)
    except ValueError as error:
        raise InvalidEvent(f"value: {error}") from None
    runs = [run for run in revisions_in(last_run(read_chain(trace))) if _asks_model(run, question)]
    if answer is None or not runs:
        return None
    case = reopen(pipeline, trace.case, runs[-1])
    for name, given in runs[-1][-1].values()["answers"].items():
        give_as_fact(pipeline.plan, case, name, given["value"])
    evaluate(pipeline.plan, (learned.rule.name,), [case])
    require_in_time(pipeline, case)
    if not learned.type.teaches:
        return None
    return Lesson(case.trace_values[learned.rule.name], learned.type.taught(answer))


def _asks_model(run: list[ChainEntry], question: str) -> bool:
    return any(question in entry.values().get("models", ()) for entry in run if entry.link.stage == "decision")
