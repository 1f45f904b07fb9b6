"""An extracted fact is two parts: a reading, which holds the quote, and the fact, which parses it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, Signature
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from vouchline.processors.introspection.type_hints import NONE, members
from vouchline.processors.protocols.proposals import record_of
from vouchline.processors.quoting.extractor_chain import Chain
from vouchline.schemas.answers import AnswerType, SpanType, quoted_type
from vouchline.schemas.errors import Abstain
from vouchline.schemas.masks import Mask
from vouchline.schemas.quotes import NOT_STATED
from vouchline.schemas.stable_names import hashed_name, stable_name
from vouchline.schemas.values import show

CONTEXT = "$around"
"""Under this name among a case's facts, a reading finds the fitted extractors."""


def value_type(hint: Any) -> Any:
    """What the quote's text is parsed as."""
    given = [member for member in members(hint) if member is not NONE]
    return (quoted_type(given[0]) or given[0]) if len(given) == 1 else None


@dataclass(frozen=True)
class Extraction:
    name: str
    hint: Any
    chain: Chain
    constraints: tuple[Any, ...] = ()
    """pydantic's, for the value."""
    default: tuple[Any, ...] = ()
    """Its value where it is not stated, if it has one."""

    @property
    def reading(self) -> str:
        return f"{self.name}_reading"

    @property
    def kind(self) -> AnswerType:
        """Of its labels."""
        return SpanType(optional=True, inner=self.chain.wanted.type, locale=self.chain.wanted.locale)

    @property
    def settings(self) -> tuple[Any, ...]:
        """Models are named by each reading instead, so that replay needs none."""
        chain, wanted = self.chain, self.chain.wanted
        code = [one.fingerprint if getattr(one, "pure", False) else hashed_name(type(one)) for one in chain.extractors]
        return self.hint, wanted.about, wanted.locale, chain.sure, code, repr(self.constraints), list(self.default)

    def read(self, facts: Mapping[str, Any], mask: Mask) -> dict[str, Any]:
        chain = self.chain if self.chain.pure else facts[CONTEXT].chain(self)
        text = facts[chain.source] or ""
        shown = mask.within(facts, text) if chain.remote and mask.names else text
        return dict(record_of(chain.read(text, text if shown == text else shown, chain.wanted), ""))

    def parts(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """The plan puts `read` in the place of the first."""

        @stable_name("Extraction.parts.<locals>.reading")
        def reading(*_: Any) -> Any: ...

        @stable_name("Extraction.parts.<locals>.fact")
        def fact(record: dict[str, Any]) -> Any:
            return self.value(record)

        signed = (
            (reading, self.reading, self.chain.source, str | None, dict[str, Any]),
            (fact, self.name, self.reading, dict[str, Any], self.hint),
        )
        for function, name, read, takes, gives in signed:
            function.__name__, function.__annotations__ = name, {read: takes, "return": gives}
            function.__dict__["__signature__"] = Signature([Parameter(read, Parameter.POSITIONAL_ONLY)])
        return reading, fact

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        hint: Any = Annotated[self.chain.wanted.type, *self.constraints]
        return TypeAdapter(hint)

    def value(self, record: dict[str, Any]) -> Any:
        quote, confidence = record["value"], record.get("confidence")
        if "failure" in record:
            raise Abstain(record["failure"][1])
        if confidence is not None and confidence < self.chain.sure:
            said = "that it is not stated" if quote == NOT_STATED else f"in {show(quote['text'])}"
            raise Abstain(f"the confidence {said} is {confidence:.2g}, and {self.chain.sure:g} is required")
        if quote == NOT_STATED:
            if NONE not in members(self.hint) and not self.default:
                raise Abstain(f"it is not stated in {self.chain.source}")
            return next(iter(self.default), None)
        value = self.chain.wanted.parse(quote["text"])
        try:
            value = self._adapter.validate_python(value) if self.constraints else value
        except ValidationError as error:
            raise Abstain(f"{show(quote['text'])}: {error.errors()[0]['msg']}") from None
        as_quote = next((member for member in members(self.hint) if quoted_type(member)), None)
        return as_quote(**quote, value=value, confidence=confidence, of=self.chain.source) if as_quote else value
