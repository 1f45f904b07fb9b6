"""Finds out whether a server cut the prompt to fit the model's context, as Ollama does without saying so."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, ValidationError

from vouchline.processors.llm.endpoints import Endpoint
from vouchline.processors.llm.pool import NoResponse, Request, exchange
from vouchline.processors.llm.responses import Attempt
from vouchline.processors.protocols.decider import Objection

_SMALLEST_CONTEXT = 256  # tokens
_OLLAMA_LEAST_DEFAULT = 2048
_TOKENS_AROUND_TURN = 16  # of a chat template


class _LoadedModel(BaseModel):
    name: str
    context_length: int


class _LoadedModels(BaseModel):
    models: list[_LoadedModel]


def why_truncated(attempt: Attempt, request: Mapping[str, Any], endpoint: Endpoint, seconds: float) -> Objection | None:
    """An objection to a reply whose model did not see the whole prompt. Ollama is asked, for at most `seconds`."""
    usage = attempt.usage
    if not usage.is_reported or usage.prompt < _SMALLEST_CONTEXT:
        return None
    words = sum(len(message["content"].split()) for message in request["messages"])
    is_cut = usage.prompt < words  # no token spans two words
    if attempt.is_ollama and not is_cut:
        # It also drops the start of the prompt once the reply fills the context.
        context = _context_length(endpoint, seconds)
        is_cut = usage.prompt + usage.completion > context if context else _is_usual_context(usage.prompt)
        # Before that it drops whole demonstrations, the first one first, until the rest fit.
        turns = [len(turn["content"].encode(errors="replace")) for turn in request["messages"][1:-1]]
        if turns and usage.prompt + max(turns) + _TOKENS_AROUND_TURN > (context or _OLLAMA_LEAST_DEFAULT):
            is_cut = True
    if not is_cut:
        return None
    return Objection(
        "unavailable",
        f"the server cut the prompt to fit the model's context, and read {usage.prompt} tokens; "
        "give the model a longer context, which for Ollama is OLLAMA_CONTEXT_LENGTH",
    )


def _context_length(endpoint: Endpoint, seconds: float) -> int | None:
    """The context with which Ollama has loaded the model, if it tells."""
    url = endpoint.url.removesuffix("/v1/chat/completions")
    if url == endpoint.url:
        return None
    names = endpoint.model.lower(), f"{endpoint.model.lower()}:latest"
    with suppress(NoResponse, ValidationError):
        response = exchange(Request("GET", f"{url}/api/ps", endpoint.headers), seconds, 1 << 20)
        loaded = _LoadedModels.model_validate_json(response.body).models
        return next((model.context_length for model in loaded if model.name.lower() in names), None)
    return None


def _is_usual_context(tokens: int) -> bool:
    """Whether it is a power of two, or one less, as a prompt is that was cut to a context of the usual sizes."""
    return tokens.bit_count() == 1 or (tokens + 1).bit_count() == 1
