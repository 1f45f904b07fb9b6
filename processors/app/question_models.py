"""The models behind a learned question: the default for its kind of answer, and their place in the plan."""

from collections.abc import Callable
from typing import Any

from vouchline.processors.catalog.learning import Learning
from vouchline.processors.catalog.parts import made_part
from vouchline.processors.catalog.specs import QuestionSpec
from vouchline.processors.protocols.extractor import Wanted
from vouchline.processors.quoting.extractor_chain import Chain, extractors_of
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.stable_names import stable_name


def default_model(kind: AnswerType) -> Any:
    """What `learn` uses unless told otherwise. It is imported here, so that only an app that learns loads numpy."""
    if kind.is_quote:
        from vouchline.processors.documents.tagger.extractor import Tagger

        return Tagger()
    if kind.is_numeric:
        from vouchline.processors.models.regressor import Regressor

        return Regressor()
    from vouchline.processors.models.head import Head

    return Head()


def extractors_as_decider(extractors: Any, question: QuestionSpec, about: str) -> Any:
    """The decider that answers a `Quote` question with one extractor or a list of them. None stays None."""
    if not extractors:
        return extractors
    wanted = Wanted(question.name, about or question.name.replace("_", " "), question.type.inner, question.type.locale)
    return Chain(extractors_of(extractors), wanted, question.source or "")


def model_stand_in(question: str, learning: Learning) -> Callable[..., Any]:
    """A function that reads what the model does. The planner puts the making of the model's row in its place."""

    @stable_name("_reading.<locals>.model")
    def model(*_: Any) -> None: ...

    reads = [*learning.reads, learning.per] if learning.per else learning.reads
    return made_part(model, f"{question}.learn", dict.fromkeys(reads))
