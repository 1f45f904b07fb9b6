"""The JSON Schemas of what the desk's routes take and give."""

from typing import Any, get_args

from vouchline.serving.desk.fates import State
from vouchline.serving.desk.requests import ExceptedCase, GroupRuling, Handing, Hold, Next
from vouchline.serving.json_schemas import BOOLEAN, OBJECT, STRING, Schema, any_of, array_of, object_of

_FATE = {"state": {"enum": [*get_args(State)]}, "detail": STRING}
_STATUSES = (404, 409, 413, 422, 503)

DESK = OBJECT | {
    "description": "Who works on the case. What does not apply is left out.",
    "properties": {
        **dict.fromkeys(("held_by", "until", "handed_to", "handed_by", "note", "reserved_until"), STRING),
        "skipped": BOOLEAN,
        "pending": OBJECT | {"additionalProperties": object_of(by=STRING, value={})},
    },
}


def operations(review: Schema) -> dict[str, tuple[Any, ...]]:
    """By the name of a route's function: its body, its result, and its other statuses."""
    changed = _may_warn(desk=DESK)
    group = GroupRuling.model_json_schema()
    group["properties"]["exceptions"]["items"] = ExceptedCase.model_json_schema()
    del group["$defs"]
    return {
        "next_review": (Next.model_json_schema(), _may_warn(review=any_of(review, {"type": "null"})), (413, 422, 503)),
        "hold": (Hold.model_json_schema(), changed, _STATUSES),
        "release": (None, changed, (422, 503)),
        "skip": (None, changed, (404, 503)),
        "hand_over": (Handing.model_json_schema(), changed, _STATUSES),
        "reviewers": (None, _may_warn(reviewers=array_of(STRING)), (503,)),
        "own_rulings": (None, OBJECT | {"additionalProperties": object_of(**_FATE, value={})}, (404, 503)),
        "rule_on_many": (
            group,
            object_of(results=array_of(object_of(case=STRING, **_FATE))),
            (409, 413, 422, 429, 503),
        ),
    }


def _may_warn(**properties: Schema) -> Schema:
    warning = STRING | {"description": "Why leases hold only on this server, if they do."}
    return object_of(**properties, warning=warning) | {"required": [*properties]}
