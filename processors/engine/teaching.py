"""What a case's labels tell its model, and the watch on its promise."""

from typing import Any

from vouchline.processors.engine.effects import LessonChange
from vouchline.processors.engine.joint_promises import terms_about
from vouchline.processors.engine.records import CaseEntry, StoredStake
from vouchline.processors.engine.revisions.theme_queues import announce_label
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.protocols.decider import Lesson
from vouchline.schemas.records import Label

_NOT_TOLD = ("value", "wrong")


def judge_stake(step: EngineStep, entry: CaseEntry, label: Label, revises: bool) -> bool | None:
    """Report whether an answer that the risk gate passed was wrong. Only its first label counts, or its correction.

    Returns that verdict too, if the answer is part of the random sample that measures the promise.
    """
    question = label.question
    if label.kind == "retract" or label.value is None or question not in step.app.plan.types:
        return None
    if label.kind == "correction" and question in entry.get("judged", ()):
        return _judge_again(step, entry, label)
    if question not in entry.get("stakes", ()):
        return None
    stake = entry["stakes"].pop(question)
    wrong = _is_wrong(step, stake, label)
    terms = {name: term for name, term in stake.items() if name not in _NOT_TOLD}
    if "joint" in stake:
        terms["about"] = terms_about(step.app.plan, question, label.value)
    step.effects.label_verdicts.append({"question": question, "wrong": wrong, **terms})
    if revises and stake["value"] is not None:
        entry.setdefault("judged", {})[question] = {**stake, "wrong": wrong}
    return wrong if stake["sampled"] else None


def _judge_again(step: EngineStep, entry: CaseEntry, correction: Label) -> bool | None:
    """The watch has bet on the first verdict, and cannot take that back. So it is told only of an error that it lacks.

    The watch on a joint promise's terms weighs each label by its case's chance of having one, and takes no second.
    """
    stake = entry["judged"][correction.question]
    wrong = _is_wrong(step, stake, correction)
    if wrong and not stake["wrong"]:
        stake["wrong"] = True
        terms = {name: term for name, term in stake.items() if name not in (*_NOT_TOLD, "joint")}
        step.effects.label_verdicts.append({"question": correction.question, "wrong": True, **terms})
    return wrong if stake["sampled"] else None


def _is_wrong(step: EngineStep, stake: StoredStake, label: Label) -> bool:
    return stake["value"] is not None and not step.app.plan.types[label.question].agrees(stake["value"], label.value)


def teach(step: EngineStep, entry: CaseEntry, question: str, truth: Any, wrong: Any = None) -> None:
    """Give the model the case's true answer, or with None take it back. `wrong` is an answer that was corrected."""
    row, model = entry.get("rows", {}).get(question), step.models.of.get(question)
    had_row = "replaced" in entry and truth is None  # a correction may have had it decided again without the model
    if not (model and (row or had_row)):
        return
    option = _option(step, question, truth)
    lesson = Lesson(row, option, model.digest(row)) if row and option is not None else None
    step.effects.lessons.append(LessonChange(entry["case"], step.app.plan.renames.first_question(question), lesson))
    misled = _option(step, question, wrong)
    announce_label(step, entry, question, lesson is None, None if misled == option else misled)


def _option(step: EngineStep, question: str, answer: Any) -> Any:
    """The first name of the option that an answer teaches. A quote, an estimate or a solution teaches none."""
    kind = step.app.plan.types[question]
    if answer is None or (isinstance(answer, dict) and not kind.is_composite):
        return None
    option = kind.taught(answer)
    return None if option is None else step.app.plan.renames.first_answer(question, option)
