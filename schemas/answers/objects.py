"""Answers that are one of our Pydantic models: an estimate, and a solution."""

from typing import Any, ClassVar

from pydantic import BaseModel, ValidationError

from vouchline.schemas.answers.base import AnswerType, JsonSchema, ModelSchema, WrappedValueType
from vouchline.schemas.quotes import NOT_STATED, Estimate
from vouchline.schemas.solutions import Solution


class ModelObjectType(AnswerType):
    """An answer is an instance of `model`, and on the wire that instance's JSON."""

    is_object = True
    model: ClassVar[type[BaseModel]]

    def _admit(self, value: Any) -> dict[str, Any]:
        try:
            return self.model.model_validate(value).model_dump(mode="json")
        except ValidationError as error:
            raise ValueError(f"it is no {self.name}: {error.errors()[0]['msg']}") from None

    def typed(self, value: Any) -> Any:
        return self.model.model_validate(value) if isinstance(value, dict) else super().typed(value)

    def _json_schema(self, model_schema: ModelSchema) -> JsonSchema:
        return model_schema(self.model)


class EstimateType(ModelObjectType, WrappedValueType):
    """Declared by `Estimate`. It is right if its interval holds the label's value."""

    name = "estimate"
    model = result_class = Estimate
    is_numeric = True

    def _read_shorthand(self, given: Any) -> Any:
        """A number stands for an interval of that number alone."""
        if type(given) in (int, float, str):
            return self.admit({"value": given, "low": given, "high": given})
        return None

    def agrees(self, value: Any, label: Any) -> bool:
        if type(value) is dict and type(label) is dict:
            return bool(value["low"] <= label["value"] <= value["high"])
        return super().agrees(value, label)

    def taught(self, label: Any) -> Any:
        return label if label == NOT_STATED else label["value"]

    def meets(self, value: Any, expected: Any) -> bool:
        """An expected number may lie anywhere in the interval."""
        if isinstance(expected, dict) and expected["low"] == expected["high"]:
            return self.agrees(value, expected)
        return super().meets(value, expected)

    def shorthand_schemas(self) -> list[JsonSchema]:
        return [{"type": "number"}]


class SolutionType(ModelObjectType):
    """Declared by `Solution`, and answered by clingo."""

    name = "solution"
    model = Solution
    is_solved = True
    has_counterfactuals = False

    def read_expected(self, given: Any) -> Any:
        """Only the fields that are given are expected: a whole solution holds clingo's own spelling of the program."""
        solution = self.read(given)
        return self.compared_part(solution, given)

    def compared_part(self, value: Any, expected: Any) -> Any:
        if isinstance(value, dict) and isinstance(expected, dict):
            return {field: value[field] for field in expected}
        return value

    def gist(self, value: Any) -> Any:
        return value["status"] if isinstance(value, dict) else value

    def describe_proposal(self, value: Any) -> str:
        return f"finds it {self.gist(value)}"
