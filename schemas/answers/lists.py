"""Answers that are a list of options: a set of labels, and a ranking."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from vouchline.schemas.answers.base import AnswerType, JsonSchema, ModelSchema
from vouchline.schemas.answers.options import ChoiceType
from vouchline.schemas.quotes import NOT_STATED
from vouchline.schemas.values import clip, parse


class OptionListType(AnswerType):
    """An answer is a list of distinct options."""

    @property
    def item_type(self) -> AnswerType:
        return ChoiceType(self.options)

    def _options_in(self, value: Any, containers: tuple[type, ...]) -> list[Any]:
        given: Any = value
        if not isinstance(value, containers):
            raise ValueError(f"{clip(repr(value))} is not a list of labels")
        return [self._option(item) for item in given]

    def _read_shorthand(self, given: Any) -> Any:
        """A spreadsheet's cell may hold the list as JSON."""
        if type(given) is str and given.startswith("["):
            return self.admit(parse(given.encode()))
        return None

    def read_expected(self, given: Any) -> Any:
        """A cell of a regression case may also list the options with commas between them."""
        if isinstance(given, str) and given.lower() != NOT_STATED:
            given = json.loads(given) if given.startswith("[") else [label.strip() for label in given.split(",")]
        return self.read(given)

    def gist(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    def _json_schema(self, model_schema: ModelSchema) -> JsonSchema:
        return {"type": "array", "items": {"enum": [*self.options]}, "uniqueItems": True}


@dataclass(frozen=True)
class LabelsType(OptionListType):
    """Declared by a list, set or frozenset of a Literal or an Enum. On the wire, labels are in declared order."""

    name = "labels"
    is_composite = True

    container: Callable[[Any], Any] = list
    """Which of list, set and frozenset was declared."""

    def _admit(self, value: Any) -> list[Any]:
        chosen = self._options_in(value, (list, set, frozenset, tuple))
        return [option for option in self.options if option in chosen]

    def _read_shorthand(self, given: Any) -> Any:
        """A cell may also have one label, or several with commas or semicolons between them."""
        labels = super()._read_shorthand(given)
        if labels is not None or type(given) not in (str, int, list):
            return labels
        if type(given) is not list:
            given = [given] if given in self.options else [one.strip() for one in re.split("[,;]", str(given))]
        return self.admit([self.item_type.read(label) for label in given])

    def typed_for_checks(self, value: Any) -> Any:
        typed = self.typed(value)
        return typed if self.optional else self.container(typed)


class RankingType(OptionListType):
    """Declared by `Annotated[list[...], Top(n)]`: up to `top` options, best first.

    It is right if it holds the label's first option.
    """

    name = "ranking"

    def _admit(self, value: Any) -> list[Any]:
        chosen = self._options_in(value, (list, tuple))
        if not chosen or len(set(chosen)) < len(chosen):
            raise ValueError(f"{clip(repr(chosen))} is no ranking: it is empty, or has an option twice")
        return chosen[: self.top]

    def _read_shorthand(self, given: Any) -> Any:
        """One option stands for a ranking of that option alone."""
        ranking = super()._read_shorthand(given)
        if ranking is None and not isinstance(given, list):
            return [self.item_type.read(given)]
        return ranking

    def agrees(self, value: Any, label: Any) -> bool:
        if type(value) is list and type(label) is list:
            return label[0] in value
        return super().agrees(value, label)

    def taught(self, label: Any) -> Any:
        return label if label == NOT_STATED else label[0]

    def meets(self, value: Any, expected: Any) -> bool:
        """One expected option may stand anywhere in the ranking."""
        if isinstance(expected, list) and len(expected) == 1:
            return self.agrees(value, expected)
        return super().meets(value, expected)

    def _json_schema(self, model_schema: ModelSchema) -> JsonSchema:
        return super()._json_schema(model_schema) | {"minItems": 1, "maxItems": self.top}

    def shorthand_schemas(self) -> list[JsonSchema]:
        return [{"enum": [*self.options]}]
