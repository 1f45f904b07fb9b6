"""Requests one chat completion from an OpenAI-compatible server, with retries within an allowance of calls and time."""

import asyncio
import json
import os
import random
import re
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from functools import cache
from ssl import SSLContext
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, NonNegativeInt, OnErrorOmit, ValidationError

from vouchline.processors.llm.logprobs import Token
from vouchline.processors.protocols.decider import Objection, Spent
from vouchline.schemas.values import clip

MAX_BYTES = 32 << 20
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 8.0
URL_FORM = "must be like http://localhost:8080/v1, with no password or query"

# The pydantic models below mirror the parts of OpenAI's chat completion response that are read.


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Logprob(BaseModel):
    token: str
    logprob: float = Field(le=1)
    raw: list[int] | None = Field(None, alias="bytes")
    top_logprobs: list[OnErrorOmit["_Logprob"]] | None = None

    @property
    def text(self) -> bytes:
        return bytes(self.raw) if self.raw else self.token.encode()


class Choice(BaseModel):
    """One reply of the model."""

    message: _Message
    finish_reason: str | None = None
    logprobs: Any = None

    def tokens(self) -> tuple[Token, ...]:
        """The reply's tokens. Empty if the logprobs are absent or malformed, which does not spoil the answer."""
        try:
            return tuple(
                Token(token.text, token.logprob, {top.text: top.logprob for top in token.top_logprobs or ()})
                for token in map(_Logprob.model_validate, self.logprobs["content"])
            )
        except (TypeError, KeyError, ValueError):
            return ()


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = Field(None, lt=2**31)
    completion_tokens: NonNegativeInt | None = Field(None, lt=2**31)


class _Completion(BaseModel):
    choices: list[Choice] = Field(min_length=1)
    usage: _Usage | None = None


class _FailedAttempt(NamedTuple):
    """Why one request gave no completion."""

    detail: str
    retry_after: float | None = 0.0
    """The least number of seconds to wait before another attempt, or None if a retry would not help."""


class _HttpResponse(NamedTuple):
    status: int
    retry_after: str
    body: bytes


class _OptionalFeature(NamedTuple):
    """A request field that some servers refuse."""

    field: str
    complaint: str
    """A pattern that finds it in the server's error."""
    setting: str
    """The argument of `LLM` that turns it off."""


_OPTIONAL_FEATURES = (
    _OptionalFeature("logprobs", "logprob", "logprobs"),
    _OptionalFeature("response_format", "response.format|json.schema", "schema"),
)


@dataclass(frozen=True)
class Server:
    """Where to send requests, and what they cost. The key, and the default URL, are read anew for each request."""

    url: str | None
    key_from: str
    prices: tuple[float, float]
    timeout: float

    def complete(self, request: Mapping[str, Any], allowance: Spent) -> tuple[Choice | Objection, Spent]:
        """Send the request until it succeeds, cannot succeed, or the allowance is used up.

        Returns the model's reply or why there is none, and what the attempts cost.
        """
        began = time.monotonic()
        deadline = began + allowance.seconds
        url = self.url or os.environ.get("OPENAI_BASE_URL", "")
        key = os.environ.get(self.key_from, "").strip()
        if problem := self._misconfiguration(url, key):
            return Objection("unavailable", problem), Spent()

        affordable = allowance.cost > 0 or not any(self.prices)
        calls = 0
        failure = _FailedAttempt("the allowance is used up")
        while affordable and calls < allowance.calls and (seconds_left := deadline - time.monotonic()) > 0:
            calls += 1
            result = _attempt(url, key, request, min(seconds_left, self.timeout))
            if isinstance(result, _Completion):
                return result.choices[0], replace(self._bill(result), calls=calls, seconds=time.monotonic() - began)
            failure = result
            pause = max(failure.retry_after or 0, _backoff(calls))
            if failure.retry_after is None or calls >= allowance.calls or time.monotonic() + pause >= deadline:
                break
            time.sleep(pause)
        return Objection("unavailable", failure.detail), Spent(calls, seconds=time.monotonic() - began)

    def _misconfiguration(self, url: str, key: str) -> str | None:
        """What is wrong with the URL or the key, if anything."""
        if not url:
            return "no server is named; give url=, or set OPENAI_BASE_URL"
        if not is_url(url):
            return f"OPENAI_BASE_URL {URL_FORM}"
        return None if key.isascii() and key.isprintable() else f"{self.key_from} holds a character that no key has"

    def _bill(self, completion: _Completion) -> Spent:
        """The tokens that the server reports, and their cost."""
        usage = completion.usage or _Usage.model_validate({})
        tokens_in = usage.prompt_tokens or 0
        tokens_out = usage.completion_tokens or 0
        price_in, price_out = self.prices
        return Spent(tokens=tokens_in + tokens_out, cost=(tokens_in * price_in + tokens_out * price_out) / 1e6)


def _backoff(attempts: int) -> float:
    """The pause after so many failed attempts: exponential, capped, and with jitter."""
    return min(FIRST_PAUSE * 2.0 ** min(attempts, 9), LONGEST_PAUSE) * random.uniform(0.5, 1)


def is_url(url: str) -> bool:
    """Whether it is an HTTP or HTTPS address with no credentials, query or fragment."""
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https")
            and bool(parts.hostname)
            and parts.port != 0
            and not re.search(r"[@?#\s]", url)
        )
    except ValueError:
        return False


@cache
def tls() -> SSLContext:
    """The TLS context that all requests share, since making one is slow."""
    import httpx2

    return httpx2.create_ssl_context()


def _attempt(url: str, key: str, request: Mapping[str, Any], seconds: float) -> _Completion | _FailedAttempt:
    """Send the request once, and wait at most `seconds` for the whole response."""
    # A socket timeout restarts with each byte, so the exchange is cancelled as a whole.
    # It runs in its own thread because a name lookup cannot be cancelled, and the caller may have an event loop.
    thread = ThreadPoolExecutor(1)
    try:
        exchange = asyncio.wait_for(_post(url, key, json.dumps(request)), seconds)
        response = thread.submit(asyncio.run, exchange).result(seconds)
    except TimeoutError:
        return _FailedAttempt(f"no reply in {seconds:.3g} s")
    except Exception as error:
        return _FailedAttempt(f"no reply: {_redact(key, f'{type(error).__name__}: {error}')}")
    finally:
        thread.shutdown(wait=False)
    return _read_response(response, key, request)


def _read_response(response: _HttpResponse, key: str, request: Mapping[str, Any]) -> _Completion | _FailedAttempt:
    """The completion in a response, or what went wrong and whether to retry."""
    status = f"HTTP {response.status}"
    if response.status == 200:
        with suppress(ValidationError):
            completion = _Completion.model_validate_json(response.body)
            if completion.choices[0].finish_reason != "error":
                return completion
        status += " with no completion"
    message = response.body.decode(errors="replace")
    detail = f"{status}: {_redact(key, message)}{_advice(request, message)}"
    retriable = response.status in (200, 408, 429) or response.status >= 500
    return _FailedAttempt(detail, _parse_retry_after(response.retry_after) if retriable else None)


async def _post(url: str, key: str, request: str) -> _HttpResponse:
    """Post the request, following no proxy or redirect, and read at most `MAX_BYTES` of the response."""
    import httpx2

    headers = {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    async with (
        httpx2.AsyncClient(verify=tls(), timeout=None, trust_env=False) as client,
        client.stream("POST", f"{url.rstrip('/')}/chat/completions", content=request, headers=headers) as response,
    ):
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES} bytes")
        return _HttpResponse(response.status_code, response.headers.get("Retry-After", ""), bytes(body))


def _redact(key: str, message: str) -> str:
    """Shorten an error message and hide the key in it, since servers quote a key that they refuse."""
    if key:
        escaped_key = json.dumps(key)[1:-1]
        message = message.replace(key, "[key]").replace(escaped_key, "[key]")
    return clip(message, 300)


def _advice(request: Mapping[str, Any], message: str) -> str:
    """What to turn off, if the server's error mentions an optional field of the request."""
    return "".join(
        f"; if the server does not take {feature.field}, set {feature.setting}=False"
        for feature in _OPTIONAL_FEATURES
        if feature.field in request and re.search(feature.complaint, message, re.IGNORECASE)
    )


def _parse_retry_after(retry_after: str) -> float:
    """The seconds to wait, from a Retry-After header that is a number or a date. It is 0 for anything else."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
