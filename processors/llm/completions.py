"""One chat completion from an OpenAI-compatible server, within an allowance of calls and time."""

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
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0
URL_FORM = "must be like http://localhost:8080/v1, with no password or query"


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
    message: _Message
    finish_reason: str | None = None
    logprobs: Any = None

    def tokens(self) -> tuple[Token, ...]:
        """Empty if the logprobs are absent or malformed, which does not spoil the answer."""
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


class _Fault(NamedTuple):
    detail: str
    wait: float | None = 0.0
    """The least pause before another attempt, or None if that would be of no use."""


@dataclass(frozen=True)
class Server:
    url: str | None
    key_from: str
    prices: tuple[float, float]
    timeout: float

    def complete(self, request: Mapping[str, Any], allowance: Spent) -> tuple[Choice | Objection, Spent]:
        began, calls = time.monotonic(), 0
        deadline, fault = began + allowance.seconds, _Fault("the allowance is used up")
        affordable = allowance.cost > 0 or not any(self.prices)
        url, key = self.url or os.environ.get("OPENAI_BASE_URL", ""), os.environ.get(self.key_from, "").strip()
        if problem := self._misconfigured(url, key):
            return Objection("unavailable", problem), Spent()
        while affordable and calls < allowance.calls and (left := deadline - time.monotonic()) > 0:
            calls += 1
            result = _attempt(url, key, request, min(left, self.timeout))
            if isinstance(result, _Completion):
                return result.choices[0], replace(self._bill(result), calls=calls, seconds=time.monotonic() - began)
            fault = result
            pause = max(fault.wait or 0, min(FIRST_PAUSE * 2 ** min(calls, 9), LONGEST_PAUSE) * random.uniform(0.5, 1))
            if fault.wait is None or calls >= allowance.calls or time.monotonic() + pause >= deadline:
                break
            time.sleep(pause)
        return Objection("unavailable", fault.detail), Spent(calls, seconds=time.monotonic() - began)

    def _misconfigured(self, url: str, key: str) -> str | None:
        if not url:
            return "no server is named; give url=, or set OPENAI_BASE_URL"
        if not is_url(url):
            return f"OPENAI_BASE_URL {URL_FORM}"
        return None if key.isascii() and key.isprintable() else f"{self.key_from} holds a character that no key has"

    def _bill(self, completion: _Completion) -> Spent:
        usage = completion.usage
        read, written = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else (0, 0)
        return Spent(tokens=read + written, cost=(read * self.prices[0] + written * self.prices[1]) / 1e6)


def is_url(url: str) -> bool:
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
    import httpx2

    return httpx2.create_ssl_context()


def _attempt(url: str, key: str, request: Mapping[str, Any], seconds: float) -> _Completion | _Fault:
    # Socket timeouts start anew with each byte, so the exchange is cancelled as a whole.
    # It has its own thread because a name lookup cannot be cancelled, and the caller's may have an event loop.
    thread = ThreadPoolExecutor(1)
    try:
        exchange = asyncio.wait_for(_post(url, key, json.dumps(request)), seconds)
        status, retry_after, body = thread.submit(asyncio.run, exchange).result(seconds)
    except TimeoutError:
        return _Fault(f"no reply in {seconds:.3g} s")
    except Exception as error:
        return _Fault(f"no reply: {_without(key, f'{type(error).__name__}: {error}')}")
    finally:
        thread.shutdown(wait=False)
    with suppress(ValidationError):
        if status == 200 and (completion := _Completion.model_validate_json(body)).choices[0].finish_reason != "error":
            return completion
    said = body.decode(errors="replace")
    detail = f"HTTP {status}{' with no completion' * (status == 200)}: {_without(key, said)}{_advice(request, said)}"
    return _Fault(detail, _seconds(retry_after) if status in (200, 408, 429) or status >= 500 else None)


async def _post(url: str, key: str, request: str) -> tuple[int, str, bytes]:
    import httpx2

    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    async with (
        httpx2.AsyncClient(verify=tls(), timeout=None, trust_env=False) as client,
        client.stream("POST", f"{url.rstrip('/')}/chat/completions", content=request, headers=headers) as response,
    ):
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES} bytes")
        return response.status_code, response.headers.get("Retry-After", ""), bytes(body)


def _without(key: str, said: str) -> str:
    """Servers quote the key that they refuse."""
    return clip(said.replace(key, "[key]").replace(json.dumps(key)[1:-1], "[key]") if key else said, 300)


def _advice(request: Mapping[str, Any], said: str) -> str:
    known = (("logprobs", "logprob", "logprobs"), ("response_format", "response.format|json.schema", "schema"))
    return "".join(
        f"; if the server does not take {sent}, set {setting}=False"
        for sent, words, setting in known
        if sent in request and re.search(words, said, re.IGNORECASE)
    )


def _seconds(retry_after: str) -> float:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
