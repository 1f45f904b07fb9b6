"""Answers that are any string."""

from enum import Enum
from typing import Any

from vouchline.schemas.answers.base import AnswerType, JsonSchema, ModelSchema
from vouchline.schemas.quotes import NOT_STATED
from vouchline.schemas.values import clip


class TextType(AnswerType):
    """Declared by `str`."""

    name = "text"
    is_free_text = True

    def _admit(self, value: Any) -> str:
        text = value.value if isinstance(value, Enum) else value
        if not isinstance(text, str) or value is NOT_STATED:
            raise ValueError(f"{clip(repr(value))} is not text")
        return str(text)

    def _read_shorthand(self, given: Any) -> str | None:
        """A spreadsheet writes the text "3" as a number."""
        return str(given) if type(given) is int else None

    def describe_answers(self) -> str:
        return "text"

    def _json_schema(self, model_schema: ModelSchema) -> JsonSchema:
        return {"type": "string"}
