"""Puts demonstrations into a language model's prompt, as earlier turns of the conversation."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from vouchline.processors.llm.chat import Chat, load_dspy, quoted
from vouchline.processors.llm.completions import Server
from vouchline.processors.llm.decider import LLM
from vouchline.processors.protocols.decider import Row, fingerprint_of
from vouchline.schemas.values import parse


class Demonstration(NamedTuple):
    """A worked example. The field names are stored in model files."""

    case: Row
    outputs: Mapping[str, Any]
    """The reply to it, as JSON by output field."""


def showing(llm: LLM, demonstrations: Sequence[Demonstration]) -> LLM:
    """The same model, with these demonstrations in each prompt and in its fingerprint."""
    if not demonstrations:
        return llm
    settings = {field.name: getattr(llm.chat, field.name) for field in fields(Chat)}
    shown = copy(llm)
    shown.chat = _ChatWithDemonstrations(**settings, plain=llm.chat, demonstrations=demonstrations)
    return shown


@dataclass(frozen=True, kw_only=True)
class _ChatWithDemonstrations(Chat):
    plain: Chat
    demonstrations: Sequence[Demonstration]

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of("chat", self.plain.fingerprint, self.demonstrations)

    @cached_property
    def _server(self) -> Server:
        """It knows already which parameters the server refuses."""
        return self.plain._server  # noqa: SLF001

    def _request(self, signature: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
        request = super()._request(signature, inputs)
        demos = [
            {"case": quoted(dict(sorted(case.items()))), "refused": "[]", **outputs}
            for case, outputs in self.demonstrations
        ]
        turns = load_dspy().JSONAdapter().format_demos(signature, demos)
        # A reply is written again, as a label's text must no more pose as a part of the prompt than a case's.
        request["messages"][1:1] = [
            {"role": turn.role, "content": quoted(parse(turn.text.encode())) if turn.role == "assistant" else turn.text}
            for turn in turns
        ]
        return request
