"""The lesson in a decision that was made in this process."""

from typing import Any

from vouchline.processors.audit.replay import reopen, require_in_time
from vouchline.processors.audit.verify import read_chain
from vouchline.processors.engine.pipeline import Pipeline
from vouchline.processors.execution.executor import evaluate
from vouchline.processors.protocols.decider import Lesson
from vouchline.schemas.chain import Trace
from vouchline.schemas.errors import InvalidEvent


def lesson_from(pipeline: Pipeline, trace: Trace, question: str, value: Any) -> Lesson | None:
    """None for no value, and for a case that was settled before its model was asked."""
    learned = {one.name: one for one in pipeline.plan.learned}.get(question)
    if learned is None:
        raise InvalidEvent(f"the app has no learned question {question}")
    try:
        answer = None if value is None else learned.type.read(value)
    except ValueError as error:
        raise InvalidEvent(f"value: {error}") from None
    entries = read_chain(trace)
    if answer is None or question not in entries[1].values().get("models", ()):
        return None
    case = reopen(pipeline, trace.case, entries)
    evaluate(pipeline.plan, (learned.rule.name,), [case])
    require_in_time(pipeline, case)
    return None if learned.type.is_object else Lesson(case.trace_values[learned.rule.name], learned.type.taught(answer))
