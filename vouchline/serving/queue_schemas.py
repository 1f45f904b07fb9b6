"""The JSON Schemas of what the routes of the queue return."""

from vouchline.serving.json_schemas import BOOLEAN, INTEGER, STRING, Schema, array_of, object_of

_TEXT_OR_NULL: Schema = {"type": ["string", "null"]}


def page_of_reviews(review: Schema) -> Schema:
    return object_of(
        open=INTEGER,
        matching=INTEGER,
        causes=array_of(object_of(cause=STRING, count=INTEGER)),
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
        searched=object_of(decisions=INTEGER, since=_TEXT_OR_NULL, without_event=INTEGER),
    )
