"""Answers that are a quote of a text."""

from collections import Counter
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from vouchline.schemas.answers.base import JsonSchema, ModelSchema, WrappedValueType
from vouchline.schemas.quote_values import parse_as, words_of
from vouchline.schemas.quotes import Quote
from vouchline.schemas.values import plain, show

_adapter = lru_cache(TypeAdapter)


class SpanType(WrappedValueType):
    """Declared by `Quote[T]`. On the wire it has the `text`, its `start` and `end`, and its `value` as a T.

    A label may lack the offsets, and may list under `also` further texts that are right too.
    """

    name = "span"
    is_object = True
    is_quote = True
    result_class = Quote

    def _admit(self, value: Any) -> dict[str, Any]:
        try:
            quote = Quote[Any].model_validate(dict(value) if isinstance(value, Quote) else value)
        except ValidationError as error:
            raise ValueError(f"it is no quote: {error.errors()[0]['msg']}") from None
        return {"text": quote.text, "start": quote.start, "end": quote.end, "value": self._parse(quote.text)}

    def _parse(self, text: str) -> Any:
        return plain(parse_as(self.inner, text, self.locale))

    def _read_shorthand(self, given: Any) -> dict[str, Any] | None:
        """A label may be the text alone, or a list of texts that are each right."""
        if given in (None, "", []) or isinstance(given, dict):
            return None
        first, *others = map(self._as_text, given if isinstance(given, list) else [given])
        label = {"text": first, "value": self._parse_label(first)}
        if others:
            label["also"] = others
        return label

    def _as_text(self, given: Any) -> str:
        """A float gets the locale's decimal symbol, or 1.125 would be read as over a thousand in German."""
        from babel.numbers import get_decimal_symbol

        return str(given).replace(".", get_decimal_symbol(self.locale)) if type(given) is float else str(given)

    def _parse_label(self, text: str) -> Any:
        """A label may be written as the document has it, or as JSON would."""
        with suppress(ValueError):
            return self._parse(text)
        return plain(parse_as(self.inner, text))

    def typed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return Quote.__class_getitem__(self.inner).model_validate(value)  # type: ignore[union-attr]
        return super().typed(value)

    def agrees(self, value: Any, label: Any) -> bool:
        if type(value) is not dict or type(label) is not dict:
            return super().agrees(value, label)
        matches = self._has_words if self.inner is str else self._has_value
        return any(matches(value, text) for text in (label["text"], *label.get("also", ())))

    def _has_value(self, span: dict[str, Any], text: str) -> bool:
        """Compares typed values, as "1.50" and "1.5" are one Decimal."""
        typed = _adapter(self.inner).validate_python
        try:
            return bool(typed(span["value"]) == typed(self._parse_label(text)))
        except ValueError:
            return False

    def _has_words(self, span: dict[str, Any], text: str) -> bool:
        given, wanted = words_of(span["text"]), words_of(text)
        if self.overlap is None:
            return "".join(given) == "".join(wanted)
        shared = (Counter(given) & Counter(wanted)).total()
        shorter = min(len(given), len(wanted))
        return shared >= self.overlap * max(shorter, 1)

    def meets(self, value: Any, expected: Any) -> bool:
        """An expected text with no offsets may stand anywhere in the document."""
        if isinstance(expected, dict) and "start" not in expected:
            return self.agrees(value, expected)
        return super().meets(value, expected)

    def describe_proposal(self, value: Any) -> str:
        return f"proposes {show(self.gist(value))}"

    def _json_schema(self, model_schema: ModelSchema) -> JsonSchema:
        properties = {
            "text": {"type": "string"},
            "start": {"type": "integer"},
            "end": {"type": "integer"},
            "value": TypeAdapter(self.inner).json_schema(mode="serialization"),
        }
        return {"type": "object", "properties": properties, "required": [*properties]}

    def shorthand_schemas(self) -> list[JsonSchema]:
        return [{"type": "string"}, {"type": "number"}]
