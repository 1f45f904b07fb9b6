"""JSON Schemas of what goes over the wire, made from an app's own types and from our Avro schemas."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.avro import published
from vouchline.schemas.solutions import Solution
from vouchline.solver import Problem

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
WHOLE: Schema = {"type": "integer"}
YES_NO: Schema = {"type": "boolean"}
OBJECT: Schema = {"type": "object"}
_NUMBER: Schema = {"type": "number"}
_NULL: Schema = {"type": "null"}
_PRIMITIVES = {"string": TEXT, "int": WHOLE, "long": WHOLE, "double": _NUMBER, "boolean": YES_NO, "null": _NULL}


def fields(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": [*properties]}


def many(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def either(*members: Schema) -> Schema:
    distinct = [member for at, member in enumerate(members) if member not in members[:at]]
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def record(name: str, **replaced: Schema) -> Schema:
    """One of our formats, as JSON."""
    return _with(_from_avro(published(name).source), **replaced)


def _with(schema: Schema, **properties: Schema) -> Schema:
    return schema | {"properties": schema["properties"] | properties}


def _from_avro(kind: Any) -> Schema:
    if isinstance(kind, str):
        return _PRIMITIVES.get(kind, {})
    if isinstance(kind, list):
        return either(*map(_from_avro, kind))
    if kind["type"] == "array":
        return many(_from_avro(kind["items"]))
    if kind["type"] == "map":
        return OBJECT | {"additionalProperties": _from_avro(kind["values"])}
    if kind["type"] == "enum":
        return {"enum": kind["symbols"]}
    properties = {field["name"]: _from_avro(field["type"]) | _told(field) for field in kind["fields"]}
    required = [field["name"] for field in kind["fields"] if "default" not in field]
    return fields(**properties) | {"required": required} | _told(kind)


def _told(part: Schema) -> Schema:
    return {"description": part["doc"]} if "doc" in part else {}


class _Lenient(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}  # one field that only its validator knows must not cost the whole description


class Shapes:
    """Each method returns a reference, and leaves what it refers to in `named`, which the caller puts at `home`."""

    def __init__(self, home: str = "#/components/schemas/") -> None:
        self._home = home
        self.named: dict[str, Schema] = {}

    def name(self, name: str, schema: Schema) -> Schema:
        self.named[name] = schema
        return {"$ref": self._home + name}

    def _model(self, model: type[BaseModel], owner: str) -> Schema:
        """An app's models are named under it, as they may be called what ours are."""
        schema = model.model_json_schema(ref_template=f"{self._home}{owner}.{{model}}", schema_generator=_Lenient)
        self.named |= {f"{owner}.{name}": inner for name, inner in schema.pop("$defs", {}).items()}
        return schema

    def event(self, app: CompiledApp) -> Schema:
        return self.name(f"{app.name}-event", self._model(app.model, app.name))

    def message(self, app: CompiledApp) -> Schema:
        """The server names one that has no id."""
        schema = self._model(app.model, app.name)
        return self.name("Message", schema | {"required": [name for name in schema["required"] if name != "id"]})

    def problem(self) -> Schema:
        own = {name: held for name, held in self._model(Problem, "vouchline")["properties"].items() if name != "id"}
        told = "Either a text or a clingo program. To answer its questions, send a text that follows the first's id."
        return self.name("Problem", OBJECT | {"properties": own, "description": told})

    def solved(self) -> Schema:
        more = {"id": TEXT, "case": TEXT, "rounds": many(fields(objection={}, draft={})), "drawing": TEXT}
        return self.name("Solved", _with(self._model(Solution, "vouchline"), **more))

    def decision(self, app: CompiledApp) -> Schema:
        answer = record("decision")["properties"]["answers"]["additionalProperties"]
        answer = _with(answer, status={"enum": ["ok", "forced", "abstain"]}, by={"enum": ["s1", "s2", "human", None]})
        answers = {name: _with(answer, value=either(self._value(kind), _NULL)) for name, kind in app.plan.types.items()}
        return self.name(f"{app.name}-decision", record("decision", answers=fields(**answers)))

    def review(self, app: CompiledApp) -> Schema:
        held = record("review")["properties"]["questions"]["additionalProperties"]
        held = _with(held, candidates=many(_with(held["properties"]["candidates"]["items"], value={})))
        questions = OBJECT | {"properties": dict.fromkeys(app.plan.types, held)}
        return self.name(f"{app.name}-review", record("review", questions=questions, event=OBJECT))

    def ruling(self, app: CompiledApp) -> Schema:
        each = [fields(question={"const": name}, value=self._label(kind)) for name, kind in app.plan.types.items()]
        return self.name(f"{app.name}-ruling", either(*(one | {"additionalProperties": False} for one in each)))

    def label(self, app: CompiledApp) -> Schema:
        value = either(*map(self._label, app.plan.types.values()), _NULL)
        return self.name(f"{app.name}-label", record("label", question={"enum": [*app.plan.types]}, value=value))

    def _value(self, kind: AnswerType) -> Schema:
        return kind.json_schema(lambda model: self._model(model, "vouchline"))

    def _label(self, kind: AnswerType) -> Schema:
        """With the shorter ways in which a person gives an answer."""
        return either(*kind.shorthand_schemas(), self._value(kind))
