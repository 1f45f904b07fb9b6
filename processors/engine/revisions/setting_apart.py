"""Taking an open review out of its theme, so that only a person answers it."""

from vouchline.processors.engine.effects import LessonChange
from vouchline.processors.engine.publishing import publish_review
from vouchline.processors.engine.records import CaseEntry
from vouchline.processors.engine.renaming import renames_for
from vouchline.processors.engine.reviews import questions_open_in
from vouchline.processors.engine.step import EngineStep
from vouchline.processors.protocols.decider import BORROWED


def set_apart(step: EngineStep, entry: CaseEntry, question: str) -> None:
    """The case gives back the lesson that it has borrowed. Its own label still teaches the theme."""
    question = renames_for(step.app.plan, entry).question(question)
    shown = questions_open_in(entry).get(question)
    if shown is None or "theme" not in shown:
        return
    before, shown = entry["review"], shown.copy()
    if shown.pop("theme").get("borrowed"):
        first_name = step.app.plan.renames.first_question(question)
        step.effects.lessons.append(LessonChange(entry["case"], first_name + BORROWED, None))
    entry["review"] = before | {"questions": before["questions"] | {question: shown}}
    publish_review(step, entry, before)


def was_set_apart(entry: CaseEntry) -> bool:
    """Whether a run for a theme is under way, whose question has left that theme since."""
    cause, shown = entry["revising"]["cause"], questions_open_in(entry)
    return "theme" in cause and any("theme" not in shown[name] for name in cause["again"] if name in shown)
