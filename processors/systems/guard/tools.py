"""A tool as a guard knows it: its arguments' types, and what is asked of a call to it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from vouchline.schemas.errors import CatalogError, InvalidEvent, Refuse
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.strict_json import Vetting, describe
from vouchline.schemas.values import clip, dump

KEY_PARAMETER = "idempotency_key"
_CLOSED = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, protected_namespaces=())


def _names(given: bool | str | Sequence[str], every: Sequence[str]) -> tuple[str, ...] | None:
    return None if given is False else tuple(every if given is True else [given] if isinstance(given, str) else given)


@stable_name("Tool")
@dataclass(frozen=True)
class Tool:
    name: str
    schema: dict[str, Any]
    model: type[BaseModel] | None = None
    function: Callable[..., Any] | None = field(default=None, compare=False)
    from_user: tuple[str, ...] = ()
    shown: tuple[str, ...] = ()
    confirm: tuple[str, ...] | None = None
    """The arguments that the user must have been shown before their yes. None asks for no yes."""
    once: tuple[str, ...] | None = None
    idempotent: bool = False

    @classmethod
    def of(cls, given: Any, **terms: Any) -> Self:
        """`given` is a function, an OpenAI tool or function, or an MCP or Anthropic tool."""
        if callable(given):
            model = _model_of(given)
            return cls._under(given.__name__, model.model_json_schema(), model, given, **terms)
        told = given.model_dump(by_alias=True) if isinstance(given, BaseModel) else given
        told = told.get("function", told) if isinstance(told, Mapping) else {}
        if not isinstance(told.get("name"), str):
            raise CatalogError("a tool is a function, or an OpenAI or MCP tool schema with a name")
        schema: Any = next((told[key] for key in ("parameters", "inputSchema", "input_schema") if told.get(key)), {})
        tool = cls._under(told["name"], schema, None, None, **terms)
        tool._validator  # noqa: B018 (it checks the schema)
        return tool

    @classmethod
    def _under(
        cls,
        name: str,
        schema: dict[str, Any],
        model: type[BaseModel] | None,
        function: Callable[..., Any] | None,
        *,
        from_user: str | Sequence[str] = (),
        shown: str | Sequence[str] = (),
        confirm: bool | str | Sequence[str] = False,
        once: bool | str | Sequence[str] = False,
        idempotent: bool = False,
    ) -> Self:
        every = sorted(model.model_fields if model else schema.get("properties", ()))
        named = _names(from_user, every) or (), _names(shown, every) or (), _names(confirm, ()), _names(once, every)
        if unknown := {argument for some in named for argument in some or ()} - set(every):
            raise CatalogError(f"the tool {name} has no argument {min(unknown)}")
        if idempotent and function and KEY_PARAMETER not in inspect.signature(function).parameters:
            raise CatalogError(f"the tool {name} is declared idempotent, so it must take {KEY_PARAMETER}")
        return cls(name, schema, model, function, *named, idempotent)

    @property
    def arguments(self) -> Sequence[str]:
        return list(self.model.model_fields if self.model else self.schema.get("properties", ()))

    @property
    def declared(self) -> tuple[Any, ...]:
        """For the catalog's fingerprint. The tool's own code decides nothing."""
        return self.name, self.model or self.schema, self.from_user, self.shown, self.confirm, self.once

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        kind = validators.validator_for(self.schema, Draft202012Validator)
        try:
            kind.check_schema(self.schema)
        except SchemaError as error:
            raise CatalogError(f"the schema of the tool {self.name} is faulty: {error.message}") from None
        closed = self.schema | {"additionalProperties": self.schema.get("additionalProperties") or False}
        return kind(closed, registry=Registry(), format_checker=kind.FORMAT_CHECKER)  # it fetches no reference

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        """The tool will use them, so they are checked."""
        described = self.schema.get("properties", {}).items()
        return {name: one["default"] for name, one in described if type(one) is dict and one.get("default") is not None}

    def typed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Raises Refuse."""
        if self.model is None:
            errors = (
                f"{'.'.join(map(str, e.absolute_path))}: {e.message}".lstrip(": ")
                for e in self._validator.iter_errors(arguments)
            )
            if problems := "; ".join(sorted(errors)[:5]):
                raise Refuse(clip(problems, 280))
            filled = deepcopy(self._defaults) | arguments
            return filled if len(filled) > len(arguments) and self._validator.is_valid(filled) else arguments
        try:
            validated = self.model.model_validate_json(dump(arguments), extra="forbid")
            if Vetting(validated, exact := deepcopy(arguments)).amended:
                validated = self.model.model_validate_json(dump(exact), extra="forbid")
        except (ValidationError, InvalidEvent) as error:
            raise Refuse(describe(error) if isinstance(error, ValidationError) else str(error)) from None
        return dict(validated)


def _model_of(function: Callable[..., Any]) -> type[BaseModel]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise CatalogError(f"the tool {function.__name__} yields, so calling it would not run it; return a list")
    hints, fields = get_type_hints(function, include_extras=True), dict[str, Any]()
    for name, parameter in inspect.signature(function).parameters.items():
        if name != KEY_PARAMETER:
            if name not in hints or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise CatalogError(f"the tool {function.__name__} must take {name} by name, and with a type")
            fields[name] = hints[name], ... if parameter.default is parameter.empty else parameter.default
    model: type[BaseModel] = create_model(
        function.__name__, __config__=_CLOSED, __module__=function.__module__, **fields
    )
    return model
