"""An app that takes free messages, made of one that takes typed events. It is a catalog like any other."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, create_model, model_validator

from vouchline.processors.app.app import App, compiled
from vouchline.processors.app.questions import Question
from vouchline.processors.catalog.parts import made_part
from vouchline.processors.documents.cues import THEN, Cues, form_of
from vouchline.processors.quoting.extracted_fact import Extraction, value_type
from vouchline.processors.quoting.prompt_injection import without_instructions
from vouchline.schemas.errors import Abstain, CatalogError
from vouchline.schemas.quote_values import is_parsable
from vouchline.schemas.quotes import NOT_STATED, NotStated
from vouchline.schemas.stable_names import stable_name

_ALIKE, _LEAD = 0.3, 0.04
"""The least similarity of a message to a question's wording, and the least lead over the next question."""


class Message(BaseModel):
    id: str
    text: str
    follows: str = ""
    """The id of the message whose clarifying question this one answers."""

    @model_validator(mode="after")
    def _threaded(self) -> Self:
        self.follows = self.follows or self.id
        return self


class _Router:
    def __init__(self, asks: Mapping[str, Sequence[str]], encoder: Any) -> None:
        self._wordings, self._given = [(name, words) for name, some in asks.items() for words in some], encoder

    @cached_property
    def _encoded(self) -> tuple[Any, Any]:
        from vouchline.processors.models.encoder import DEFAULT_ENCODER, SentenceEncoder

        encoder = self._given or SentenceEncoder(DEFAULT_ENCODER)
        return encoder, encoder([words for _, words in self._wordings])

    def __call__(self, text: str) -> str | None:
        (encoder, wordings), scores = self._encoded, dict[str, float]()
        for (name, _), score in zip(self._wordings, wordings @ encoder([text])[0], strict=True):
            scores[name] = max(scores.get(name, -1), float(score))
        best, second, *_ = [*sorted(scores.values(), reverse=True), -1]
        return max(scores, key=scores.__getitem__) if best >= _ALIKE and best - second >= _LEAD else None


def for_messages(
    app: App,
    name: str,
    asks: Mapping[str, str | Sequence[str]],
    given: Sequence[str],
    using: Mapping[str, Any],
    locale: str,
    encoder: Any,
) -> App:
    plan, fields = compiled(app).plan, app.model.model_fields
    wordings = {question: [words] if isinstance(words, str) else list(words) for question, words in asks.items()}
    if unknown := (asks.keys() - plan.types.keys()) | ({*given, *using} - fields.keys()):
        raise CatalogError(f"for_messages names {min(unknown)}, which is no question or field of {app.name}")
    if not (wordings and all(wordings.values())):
        raise CatalogError("for_messages needs a question, and for each some words in which people ask it")
    if remembered := [one.name for one in plan.histories if any(one.name in plan.needs[question] for question in asks)]:
        raise CatalogError(f"the history {remembered[0]} is of {app.name}'s events, and a message cannot read it")
    needs = {q: [f for f in fields if f in plan.needs[q] and f not in (*given, *Message.model_fields)] for q in asks}
    own: dict[str, Any] = {field: (fields[field].annotation, fields[field]) for field in given}
    read = [field for field in fields if any(field in some for some in needs.values())]
    reused = {*read, *given, *asks, *(part for part in app._parts if any(part in plan.needs[q] for q in asks))}
    if clash := reused & {"earlier", "message", "routed_to", "clarify", "ask_back"}:
        raise CatalogError(f"for_messages needs the name {min(clash)} for itself; rename it in {app.name}")

    known = {*given, *read, *app._parts}
    model = stable_name("Message")(create_model("Message", __base__=Message, **own))
    made = App(name, model, key="follows", sensitive=app._sensitive & known)
    made._subject = app._subject if app._subject in given else None
    made.knowledge = app.knowledge
    made._beside(compiled(app).files.source)
    made._parts = {
        part: held
        for part, held in app._parts.items()
        if any(part in plan.needs[q] for q in asks) and held.kind != "constraint"
    }
    made._extractions = {fact: held for fact, held in app._extractions.items() if fact in made._parts}
    made.history("earlier", of="text", within=timedelta(days=7), last=20)

    @made.fact
    @stable_name("for_messages.<locals>.message")
    def message(earlier: list[str], text: str, id: str, follows: str) -> str:
        return text if follows == id else THEN.join([*earlier, text])

    route = _Router(wordings, encoder)

    @made.fact(recorded=True)
    @stable_name("for_messages.<locals>.routed_to")
    def routed_to(message: str) -> str | None:
        chosen, calm = route(message), without_instructions(message)
        return chosen if calm == message or route(calm) == chosen else None

    readers = {field: _extract(made, app, field, read, using.get(field), locale) for field in read}
    for question in asks:
        _adopt(made, app._questions[question], [readers[field] for field in needs[question]])
    _clarify(made, wordings, needs, readers)
    return made


def _about(app: App, field: str) -> str:
    return app.model.model_fields[field].description or field.replace("_", " ")


def _extract(made: App, app: App, name: str, read: Sequence[str], using: Any, locale: str) -> Extraction:
    fields = app.model.model_fields
    field, kind = fields[name], value_type(fields[name].annotation)
    if not is_parsable(kind):
        raise CatalogError(f"{name} is of a type that cannot be read from a message; name it in given=")
    rivals = {
        f: _about(app, f) for f in read if f != name and form_of(value_type(fields[f].annotation)) == form_of(kind)
    }
    hint: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    made.extract(name, hint, of="message", using=using or Cues(rivals), about=_about(app, name), locale=locale)
    if not field.is_required():
        made._extractions[name].default.append(field.get_default(call_default_factory=True))
    return made._extractions[name]


def _doubts(extractions: Sequence[Extraction], readings: Sequence[dict[str, Any]]) -> dict[str, str]:
    """By field that has no value, why not."""
    found = {}
    for extraction, reading in zip(extractions, readings, strict=True):
        try:
            extraction.value(reading)
        except Abstain as why:
            found[extraction.name] = "" if reading["value"] == NOT_STATED else str(why)
    return found


def _adopt(made: App, original: Question, extractions: Sequence[Extraction]) -> None:
    """A question that was not asked, or lacks a field, is "not stated" whatever its own checks say."""
    question = made._questions[name := original.name] = copy(original)
    question._app, question._hint, question._checks = made, original._hint | NotStated, list(original._checks)
    more = (NOT_STATED.value,) * (original._type.is_one_option and not original._type.optional)
    question._type = replace(original._type, optional=True, options=original._type.options + more)
    question._severity = [NOT_STATED.value, *original._severity]
    named = stable_name("_adopt.<locals>.<lambda>")
    asked = made_part(named(lambda routed_to: routed_to == name), f"{name}_is_asked", ["routed_to"])
    complete = made_part(
        named(lambda *readings: not _doubts(extractions, readings)),
        f"{name}_is_complete",
        (one.reading for one in extractions),
    )
    for check in (asked, complete):
        question.require(otherwise=NOT_STATED)(check)


def _clarify(
    made: App,
    wordings: Mapping[str, Sequence[str]],
    needs: Mapping[str, Sequence[str]],
    readers: Mapping[str, Extraction],
) -> None:
    hidden = sorted(made._sensitive)

    @stable_name("_clarify.<locals>.ask_back")
    def ask_back(routed_to: str | None, *readings: dict[str, Any]) -> str:
        if routed_to is None:
            return "Which do you mean: " + " or ".join(f'"{some[0]}"' for some in wordings.values()) + "?"
        doubts = {f: "" if f in hidden else why for f, why in _doubts([*readers.values()], readings).items()}
        told = [
            readers[f].chain.wanted.about + f" ({doubts[f]})" * bool(doubts[f]) for f in needs[routed_to] if f in doubts
        ]
        return f"Please tell us: {'; '.join(told)}." if told else NOT_STATED

    made.question("clarify", str | NotStated).rule(
        made_part(ask_back, "ask_back", ["routed_to", *(one.reading for one in readers.values())], wordings)
    )
