"""Answers that are an instance of the app's own pydantic model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from vouchline.schemas.answers.base import AnswerType, FormField, JsonSchema, ModelSchema
from vouchline.schemas.values import clip, dump, parse, plain

_MOST_ERRORS = 10


@dataclass(frozen=True, kw_only=True)
class FormType(AnswerType):
    """Declared by a pydantic model. On the wire it is a JSON object with every field, by name.

    It is right only if all its fields are.
    """

    name = "form"
    is_object = True
    is_composite = True
    has_counterfactuals = False

    model: type[BaseModel]
    form_fields: tuple[FormField, ...]
    wording: tuple[str, ...]
    """All the descriptions that a model is shown. The fingerprint of a class leaves them out."""

    @property
    def settings(self) -> tuple[Any, ...]:
        return self.optional, self.wording

    @property
    def fields(self) -> tuple[FormField, ...]:
        return self.form_fields

    @property
    def form(self) -> type[BaseModel]:
        return self.model

    def _admit(self, value: Any) -> dict[str, Any]:
        wire = self._wire(self._validated(value))
        # An answer is validated again wherever it is read, so it must not change each time.
        if self._wire(self._validated(wire)) != wire:
            raise ValueError(f"a validator of {self.model.__name__} changes a value that it has already validated")
        return wire

    def _validated(self, value: Any) -> BaseModel:
        """A misspelt key is refused, as its field would silently take its default."""
        allows_more = self.model.model_config.get("extra") == "allow"
        try:
            return self.model.model_validate_json(
                dump(plain(value)), by_name=True, extra=None if allows_more else "forbid"
            )
        except ValidationError as error:
            problems = "; ".join(map(_problem, error.errors()[:_MOST_ERRORS]))
        except Exception as error:  # pydantic passes on a validator's other errors
            problems = clip(repr(error))
        raise ValueError(f"it is no {self.model.__name__}: {problems}")

    def _wire(self, instance: BaseModel) -> dict[str, Any]:
        wire: dict[str, Any] = plain(instance)
        for field in self.fields:
            if field.kind and field.kind.is_composite and wire[field.name] is not None:
                wire[field.name] = field.kind.admit(wire[field.name])  # the order of labels means nothing
        return wire

    def _read_shorthand(self, given: Any) -> Any:
        """A cell may hold the object as JSON, and each field may be written as a label of its own kind is."""
        if type(given) is str and given.lstrip().startswith("{"):
            given = parse(given.encode())
        if type(given) is not dict:
            return None
        values = dict(given)
        for field in self.fields:
            for key in {field.name, field.key} & given.keys():
                try:
                    values[key] = _read_field(field, given[key])
                except ValueError as error:
                    raise ValueError(f"{field.name}: {error}") from None
        return self.admit(values)

    def typed(self, value: Any) -> Any:
        """An answer that no longer suits the model stays as it is."""
        try:
            return self._validated(value)
        except ValueError:
            return super().typed(value)

    def agrees(self, value: Any, label: Any) -> bool:
        """Typed values are compared too, as "1.50" and "1.5" are one Decimal."""
        return bool(value == label or self.typed(value) == self.typed(label))

    def meets(self, value: Any, expected: Any) -> bool:
        return self.agrees(value, expected)

    def gist(self, value: Any) -> Any:
        return dump(value).decode() if isinstance(value, dict) else value

    def counted_as(self, value: Any) -> Any:
        """A field may be personal data, so only the answer's presence is counted."""
        return self.name if isinstance(value, dict) else value

    def describe_answers(self) -> str:
        return f"a {self.model.__name__}"

    def _json_schema(self, model_schema: ModelSchema) -> JsonSchema:
        """Field by field, as the model's own schema speaks of aliases and of what its serializers write."""
        properties = {}
        for field in self.fields:
            schema = field.kind.json_schema(model_schema) if field.kind else {}
            if schema and field.nullable:
                schema = {"anyOf": [schema, {"type": "null"}]}
            properties[field.name] = schema | ({"description": field.about} if field.about else {})
        required = [field.name for field in self.fields if field.required]
        return {"type": "object", "title": self.model.__name__, "properties": properties, "required": required}


def descriptions_in(schema: Any) -> Iterator[str]:
    """Every description in a JSON Schema."""
    if isinstance(schema, dict):
        if isinstance(description := schema.get("description"), str):
            yield description
        schema = list(schema.values())
    if isinstance(schema, list):
        for item in schema:
            yield from descriptions_in(item)


def _read_field(field: FormField, given: Any) -> Any:
    if given is None:
        return None
    if field.kind:
        return field.kind.read(given)
    return parse(given.encode()) if type(given) is str and given.startswith(("[", "{")) else given


def _problem(error: Any) -> str:
    place = ".".join(map(str, error["loc"]))
    return f"{clip(place)}: {error['msg']}" if place else str(error["msg"])
