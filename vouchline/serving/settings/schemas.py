"""The JSON Schemas of the routes of settings, for the OpenAPI document."""

from vouchline.serving.json_schemas import BOOLEAN, INTEGER, OBJECT, STRING, Schema, any_of, array_of, object_of


def _optional(schema: Schema) -> Schema:
    return any_of(schema, {"type": "null"})


def _body(required: list[str], **properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


_TEXTS, _TEXT, _NUMBER = array_of(STRING), _optional(STRING), _optional(INTEGER)
_PREVIEWED = object_of(change=STRING, parameters=OBJECT, tables=OBJECT)
_CHANGE = object_of(value={}, by=_TEXT, at=_TEXT, status=STRING, **{"from": _TEXT})
_PARAMETER = object_of(
    name=STRING, type=STRING, questions=_TEXTS, masked=BOOLEAN, default={}, in_force=_CHANGE, changes=array_of(_CHANGE)
)
_GRID = object_of(
    header=INTEGER,
    columns=array_of(object_of(title=STRING, role=STRING, hidden=BOOLEAN, options=_TEXTS)),
    rows=array_of(object_of(cells=_TEXTS, rule=BOOLEAN)),
)
_TABLE = object_of(
    question=STRING,
    file=STRING,
    hit_policy=STRING,
    workbook=BOOLEAN,
    masked=BOOLEAN,
    digest=STRING,
    edited_outside=BOOLEAN,
    grid=_optional(_GRID),
    problem=_TEXT,
    history=array_of(object_of(at=STRING, by=STRING, summary=STRING, version=STRING)),
)
_STATE = {"enum": ["in force", "partly deployed", "not deployed"]}
_DEPLOYMENTS = array_of(object_of(app=STRING, state=_STATE, detail=STRING, has_canary=BOOLEAN))
_EXAMPLES = array_of(object_of(id=STRING, case=STRING))
_GROUP = object_of(question=STRING, was={}, now={}, unknown=_TEXT, revised=BOOLEAN, cases=INTEGER, examples=_EXAMPLES)
_DIFF = object_of(
    app=STRING,
    **dict.fromkeys(("compared", "changed", "unknown", "outdated", "unlisted"), INTEGER),
    groups=array_of(_GROUP),
    skipped=OBJECT,
    unshared=_TEXTS,
    oldest=_TEXT,
    newest=_TEXT,
    cut_by={"enum": ["number", "time", None]},
)
_PREVIEW = object_of(diffs=array_of(_DIFF), notes=_TEXTS, obstacles=_TEXTS, previewed=_PREVIEWED)
_PROBLEM = object_of(severity=STRING, text=STRING, rows=array_of(INTEGER), column=_NUMBER)
_ROW_CHANGE = object_of(kind=STRING, was=_NUMBER, now=_NUMBER, before=_optional(_TEXTS), after=_optional(_TEXTS))
_CHECKED = object_of(problems=array_of(_PROBLEM), changes=array_of(_ROW_CHANGE), grid=_optional(_GRID))

_VALUE = _body([], value={}, text=STRING, previewed=_PREVIEWED, **{"from": STRING | {"format": "date-time"}})
_ROWS = array_of(_body(["was"], was=_NUMBER, cells=array_of(_TEXT)))
_DRAFT = _body(
    ["digest"], digest=STRING, rows=_ROWS, content=STRING | {"contentEncoding": "base64"}, previewed=_PREVIEWED
)
_REFUSALS = (404, 409, 413, 422, 503)

SETTINGS_OPERATIONS: dict[str, tuple[Schema | None, Schema, tuple[int, ...]]] = {
    "settings": (
        None,
        object_of(parameters=array_of(_PARAMETER), tables=array_of(_TABLE), deployments=_DEPLOYMENTS),
        (409, 503),
    ),
    "preview_parameter": (_VALUE, _PREVIEW, (*_REFUSALS, 429)),
    "save_parameter": (_VALUE, object_of(parameter=_PARAMETER, notes=_TEXTS), _REFUSALS),
    "check_table": (_DRAFT, _CHECKED, _REFUSALS),
    "table_file": (_DRAFT, object_of(name=STRING, content=STRING), _REFUSALS),
    "preview_table": (_DRAFT, _PREVIEW, (*_REFUSALS, 429)),
    "save_table": (_DRAFT, object_of(deployments=_DEPLOYMENTS), _REFUSALS),
}
"""By the name of each route's function: its body, its result and its other statuses."""
