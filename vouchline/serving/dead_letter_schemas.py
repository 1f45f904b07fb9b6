"""The JSON Schemas of what the routes of dead letters take and return."""

from vouchline.serving.json_schemas import BOOLEAN, INTEGER, OBJECT, STRING, Schema, array_of, object_of

_TEXT_OR_NULL: Schema = {"type": ["string", "null"]}
_LETTER = object_of(
    letter=STRING, kind=STRING, at=STRING, reason=STRING, origin=OBJECT, size=INTEGER, text=STRING, cause=STRING
)
_CAUSE = object_of(cause=STRING, kind=STRING, text=STRING, count=INTEGER, selection=STRING, if_dismissed=STRING)
_CONFLICT = object_of(id=STRING, case=STRING, at=STRING, event=OBJECT, differences=array_of(object_of(field=STRING)))
_RESOLUTION = object_of(
    letter=STRING,
    action={"enum": ["redrive", "edit", "dismiss"]},
    by=STRING,
    at=STRING,
    note=STRING,
    steps=array_of(STRING),
    id=_TEXT_OR_NULL,
    was=_LETTER,
    text=_TEXT_OR_NULL,
)


def _body(*required: str, **properties: Schema) -> Schema:
    return object_of(**properties) | {"required": [*required], "additionalProperties": False}


_EDIT = _body(
    text=STRING, rename=OBJECT | {"additionalProperties": STRING}, drop=array_of(STRING), set=OBJECT, new_id=STRING
)

PAGE = object_of(count=INTEGER, matching=INTEGER, causes=array_of(_CAUSE), letters=array_of(_LETTER))
DETAILS = {
    "allOf": [
        _LETTER,
        object_of(
            fields=OBJECT, whole=_TEXT_OR_NULL, if_dismissed=STRING, conflict={"anyOf": [_CONFLICT, {"type": "null"}]}
        ),
    ]
}
RESOLVED = object_of(count=INTEGER, resolved=array_of(_RESOLUTION))
REDRIVING = _body(note=STRING, dry_run=BOOLEAN, at=STRING, edit=_EDIT)
DISMISSING = _body("note", note=STRING, dry_run=BOOLEAN, at=STRING)
ON_CAUSE = _body(
    "selection",
    "action",
    selection=STRING,
    action={"enum": ["redrive", "dismiss"]},
    note=STRING,
    dry_run=BOOLEAN,
    edit=_EDIT,
)
OUTCOME = object_of(done=INTEGER, refused=INTEGER, refusals=array_of(object_of(letter=STRING, detail=STRING)))
