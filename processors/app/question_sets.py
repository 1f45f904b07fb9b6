"""Questions that are declared together, as the fields of one pydantic model."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from vouchline.processors.app.questions import Function, Question, Registrar
from vouchline.processors.catalog.parts import made_part
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.stable_names import stable_name


@stable_name("Form")
class Form(Mapping[str, Question]):
    """One question for each field of a pydantic model: `form["urgent"]`. Made by `App.questions`."""

    def __init__(self, app: Registrar, model: type[BaseModel], questions: dict[str, Question]) -> None:
        self._app, self._model, self._questions = app, model, questions

    def __getitem__(self, name: str) -> Question:
        if name not in self._questions:
            raise _NoSuchField(f"{self._model.__name__} has no field {name}")
        return self._questions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._questions)

    def __len__(self) -> int:
        return len(self._questions)

    def rule(self, function: Function, /) -> Function:
        """Declare one function that returns the model, as the rule of all its fields."""
        fact = self._app._declare("fact", function, None).name
        for name, question in self._questions.items():
            question.rule(_field_of(fact, name, self._model))
        return function


class _NoSuchField(CatalogError, KeyError):
    __str__ = CatalogError.__str__


def _field_of(fact: str, name: str, model: type[BaseModel]) -> Callable[..., Any]:
    @stable_name("_field_of.<locals>.pick")
    def pick(form: BaseModel) -> Any:
        return getattr(form, name)

    pick.__annotations__ = {fact: model}
    return made_part(pick, fact, [fact])
