"""The JSON Schemas of what the routes of the queue return."""

from vouchline.serving.backend.team_records import FIGURES
from vouchline.serving.json_schemas import BOOLEAN, INTEGER, STRING, Schema, array_of, object_of

_TEXT_OR_NULL: Schema = {"type": ["string", "null"]}
_SECONDS: Schema = {"type": ["number", "null"], "description": "In seconds"}


def page_of_reviews(review: Schema) -> Schema:
    return object_of(
        open=INTEGER,
        matching=INTEGER,
        causes=array_of(object_of(cause=STRING, title=STRING, count=INTEGER)),
        questions=array_of(object_of(question=STRING, count=INTEGER)),
        themes=array_of(object_of(question=STRING, theme=STRING, count=INTEGER)),
        overdue=INTEGER,
        approval=INTEGER,
        reviews=array_of(review),
    )


def page_of_decisions(decision: Schema) -> Schema:
    return object_of(
        decisions=array_of({"allOf": [decision, object_of(superseded=BOOLEAN)]}),
        more=BOOLEAN,
        searched=object_of(
            decisions=INTEGER, since=_TEXT_OR_NULL, until=_TEXT_OR_NULL, without_event=INTEGER, problem=_TEXT_OR_NULL
        ),
    )


def known_answers() -> Schema:
    answers = array_of(object_of(value=STRING, taught=BOOLEAN))
    return object_of(question=STRING, known=INTEGER, complete=BOOLEAN, answers=answers, same=_TEXT_OR_NULL)


def team() -> Schema:
    backlog = dict.fromkeys(("open", "overdue", "approval"), INTEGER)
    backlog |= {"oldest": _TEXT_OR_NULL, "by_age": array_of(INTEGER)}
    figures = dict.fromkeys(FIGURES, INTEGER)
    timed = figures | {"timed": INTEGER, "median": _SECONDS, "p90": _SECONDS}
    return object_of(
        at=STRING,
        since=STRING,
        complete_since=_TEXT_OR_NULL,
        problem=_TEXT_OR_NULL,
        backlog=object_of(
            **backlog,
            ages=array_of(INTEGER),
            questions=array_of(object_of(question=STRING, **backlog)),
            causes=array_of(object_of(cause=STRING, title=STRING, **backlog)),
        ),
        total=object_of(**timed),
        questions=array_of(object_of(question=STRING, **timed)),
        reviewers=array_of(object_of(name=_TEXT_OR_NULL, **figures)),
    )
