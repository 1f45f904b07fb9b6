"""Questions that are declared together, as the fields of one pydantic model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_snake

from vouchline.processors.app.catalog_builder import CatalogBuilder
from vouchline.processors.app.decorators import Function
from vouchline.processors.app.questions import Question
from vouchline.processors.catalog.parts import made_part
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.stable_names import stable_name


@stable_name("Form")
class Form(Mapping[str, Question]):
    """The questions that `App.questions` declared, by the names of the model's fields: `form["urgent"]`."""

    def __init__(
        self,
        catalog: CatalogBuilder,
        model: type[BaseModel],
        questions: dict[str, Question],
        declare_question: Callable[..., Question],
    ) -> None:
        self._declare_question = declare_question
        self._catalog = catalog
        self._model = model
        self._questions = questions
        self._whole: Question | None = None

    def __getitem__(self, name: str) -> Question:
        if name not in self._questions:
            raise _NoSuchField(f"{self._model.__name__} has no field {name}")
        return self._questions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._questions)

    def __len__(self) -> int:
        return len(self._questions)

    def rule(self, function: Function, /) -> Function:
        """Declare one function as the rule of all these questions. Use it as a decorator.

        Args:
            function: Reads fields and facts as any rule does, and returns an instance of the model.

        Returns:
            The function unchanged.

        Raises:
            CatalogError: One of the questions has a rule already, or the function's name is taken.
        """
        fact = self._catalog.declare("fact", function).name
        for name, question in self._questions.items():
            question.rule(_field_of(fact, name, self._model))
        return function

    def learn(
        self, reads: Sequence[str], *, name: str | None = None, was: str | Sequence[str] = (), **terms: Any
    ) -> Question:
        """Have one model answer all these questions, under one promise. See docs/guides/fill-in-a-form.md.

        It declares a further question, whose answer is the whole form. That has the promise and the review, and each
        field's question takes its answer from it.

        Args:
            reads: The fields and facts that the model sees.
            name: The name of that question. By default it is the model's, in snake case.
            was: As for `App.question`.
            **terms: The other arguments of `Question.learn`.

        Returns:
            That question, on which to declare hard checks of the whole form, and the terms of its review.

        Raises:
            CatalogError: The name is taken, one of the questions has a rule already, or as for `Question.learn`.
        """
        name = name or to_snake(self._model.__name__)
        if name in self._questions:
            raise CatalogError(f"{self._model.__name__} has a field {name}, so give learn() another name=")
        if not (self._whole and self._whole.name == name):  # a notebook's cell may run again
            self._whole = self._declare_question(name, self._model, was=was)
        self._whole.learn(reads, **terms)
        for field, question in self._questions.items():
            question.rule(_field_of(name, field, self._model))
        return self._whole


class _NoSuchField(CatalogError, KeyError):
    """A KeyError too, so that `in` and `get` work. KeyError's own `str` would put the message in quotes."""

    __str__ = CatalogError.__str__


def _field_of(fact: str, name: str, model: type[BaseModel]) -> Callable[..., Any]:
    """A rule that gives the field `name` of a fact, which is an instance of `model`."""

    @stable_name("_field_of.<locals>.pick")
    def pick(form: BaseModel) -> Any:
        return getattr(form, name)

    pick.__annotations__ = {fact: model}
    return made_part(pick, fact, [fact])
