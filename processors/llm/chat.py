"""One typed call of a DSPy signature to a language model.

DSPy writes the prompt. Its client and its parser are not used: the one has no deadline for a whole reply,
and the other repairs broken JSON into an answer that the model never gave.
"""

import json
import math
import re
import threading
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from functools import cached_property, lru_cache
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from vouchline.processors.llm.completions import URL_FORM, Choice, Server, is_url, tls
from vouchline.processors.llm.logprobs import Token
from vouchline.processors.protocols.decider import Objection, Spent, fingerprint_of
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import clip, parse, plain

DEFAULT_CALLS = 3
TOP_LOGPROBS = 20

# What could open a field or an attachment for DSPy, a turn in a chat template, or a line. JSON has it only in strings.
_MARKUP = re.compile(r"<(?![\s\d=])|\[(?=\s*##|/?[A-Z])|[\x85\u2028\u2029]")
_importing = threading.Lock()


@dataclass(frozen=True, slots=True)
class Reply:
    outputs: Mapping[str, Any] = field(default_factory=dict)
    """By output field, each of its declared type. Empty where there is a `failure`."""
    failure: Objection | None = None
    spent: Spent = field(default_factory=Spent)
    text: str = ""
    logprobs: tuple[Token, ...] = ()


@dataclass(frozen=True)
class Chat:
    """A model on an OpenAI-compatible server. It keeps nothing between calls, so threads can share it."""

    model: str
    _: KW_ONLY
    url: str | None = None
    key_from: str = "OPENAI_API_KEY"
    prices: tuple[float, float] = (0, 0)
    timeout: float = 30
    logprobs: bool = True
    schema: bool = True
    max_tokens: int = 1024
    temperature: float = 0

    def __post_init__(self) -> None:
        # No value is quoted, as a key may have been given in the wrong place.
        pair = isinstance(self.prices, tuple | list) and len(self.prices) == 2
        for holds, rule in (
            (isinstance(self.model, str) and self.model.strip(), "model must be the name that the server knows"),
            (self.url is None or (isinstance(self.url, str) and is_url(self.url)), f"url {URL_FORM}"),
            (
                isinstance(self.key_from, str) and self.key_from.isidentifier(),
                "key_from must name an environment variable",
            ),
            (pair and all(map(_is_amount, self.prices)), "prices must be two amounts: per million tokens in, and out"),
            (_is_amount(self.timeout) and self.timeout > 0, "timeout must be a number of seconds above 0"),
            (_is_amount(self.temperature) and self.temperature <= 2, "temperature must be from 0 to 2"),
            (type(self.logprobs) is type(self.schema) is bool, "logprobs and schema must be True or False"),
            (type(self.max_tokens) is int and self.max_tokens > 0, "max_tokens must be a whole number above 0"),
        ):
            if not holds:
                raise CatalogError(f"an LLM's {rule}")

    @cached_property
    def fingerprint(self) -> str:
        settings = self.model, self.logprobs, self.schema, self.max_tokens, self.temperature
        return fingerprint_of("chat", *settings, TOP_LOGPROBS, _MARKUP.pattern, version("dspy"))

    def call(self, signature: Any, inputs: Mapping[str, Any], allowance: Spent | None = None) -> Reply:
        """Nothing that the server does makes this raise. Each input is shown as one line of JSON."""
        server = Server(self.url, self.key_from, self.prices, self.timeout)
        request = self._request(signature, inputs)
        choice, spent = server.complete(request, allowance or Spent(DEFAULT_CALLS, 0, math.inf, self.timeout))
        if isinstance(choice, Objection):
            return Reply(failure=choice, spent=spent)
        text = choice.message.content or ""
        read = self._unfinished(choice) or _read(text, _output_model(signature))
        if isinstance(read, Objection):
            detail = f"{read.detail}; the reply was {clip(text)}" if text else read.detail
            return Reply({}, Objection(read.kind, detail), spent, text, choice.tokens())
        return Reply(read, None, spent, text, choice.tokens())

    def _request(self, signature: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
        prompt = (
            load_dspy().JSONAdapter().format(signature, [], {name: quoted(value) for name, value in inputs.items()})
        )
        messages = [{"role": "system", "content": prompt.system}]
        messages += [{"role": turn.role, "content": turn.text} for turn in prompt.messages]
        request = {
            "model": self.model,
            "messages": messages,
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
        }
        if self.logprobs:
            request |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        if self.schema:
            shape = {"name": "outputs", "strict": True, "schema": _closed_schema(_output_model(signature))}
            request["response_format"] = {"type": "json_schema", "json_schema": shape}
        return request

    def _unfinished(self, choice: Choice) -> Objection | None:
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return Objection("declined", clip(choice.message.refusal or "the server's content filter stopped it"))
        if choice.finish_reason == "length":
            return Objection("unreadable", f"it was cut off by max_tokens={self.max_tokens} or the model's context")
        return None if choice.message.content else Objection("unreadable", "the reply has no content")


def load_dspy() -> Any:
    """DSPy, and the rest that a call needs. Importing it is slow, and its lazy imports can race."""
    with _importing:
        import dspy

        _ = dspy.JSONAdapter, dspy.Signature, dspy.make_signature, dspy.InputField, dspy.OutputField, tls()
    return dspy


def quoted(value: Any) -> str:
    """`value` as one line of JSON, in which no text can pose as a part of the prompt."""
    return _MARKUP.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(plain(value), ensure_ascii=False))


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


@lru_cache(maxsize=64)
def _output_model(signature: Any) -> type[BaseModel]:
    fields: dict[str, Any] = {name: output.rebuild_annotation() for name, output in signature.output_fields.items()}
    return create_model("Outputs", **fields)


def _closed_schema(model: type[BaseModel]) -> dict[str, Any]:
    """A strict server wants every property required, and no others allowed."""
    schema = model.model_json_schema()
    for part in (schema, *schema.get("$defs", {}).values()):
        if "properties" in part:
            part |= {"required": list(part["properties"]), "additionalProperties": False}
    return schema


def _read(text: str, model: type[BaseModel]) -> dict[str, Any] | Objection:
    """The one JSON object that follows any thinking. Some templates open the thinking in the prompt."""
    for said in (text, text.rpartition("</think>")[2]):
        before, opening, rest = said.partition("{")
        inside, closing, after = rest.rpartition("}")
        if "think>" in before + after:
            continue
        try:
            raw = parse(found := (opening + inside + closing).encode())
        except ValueError:
            continue
        return _typed(raw, found, model)
    return Objection("unreadable", "it is not one JSON object")


def _typed(raw: Mapping[str, Any], found: bytes, model: type[BaseModel]) -> dict[str, Any] | Objection:
    try:
        outputs = dict(model.model_validate_json(found, strict=True))
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] in ("enum", "literal_error"):
            return _no_such(first["input"])
        return Objection("unreadable", clip(f"{'.'.join(map(str, first['loc']))}: {first['msg']}"))
    for name, output in outputs.items():
        # To Python, and so to pydantic, true is 1.
        if isinstance(output, Enum) and isinstance(output.value, bool) != isinstance(raw[name], bool):
            return _no_such(raw[name])
    return outputs


def _no_such(option: Any) -> Objection:
    return Objection("no such option", f"{clip(repr(option))} is not one of the options")
