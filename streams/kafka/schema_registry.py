"""A Confluent schema registry, for Avro in its framing."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import fastavro

from vouchline.schemas.errors import InvalidEvent, Unavailable, VouchlineError
from vouchline.schemas.framing import Registry

_NO_SUCH_SCHEMA = 40403


def registry_at(url: str | None) -> Registry | None:
    return _Confluent(url) if url else None


class _Confluent:
    def __init__(self, url: str) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
        except ImportError:
            raise VouchlineError("a schema registry needs an extra: pip install 'vouchline[registry]'") from None
        try:
            self._client = SchemaRegistryClient.new_client({"url": url, "timeout": 5, "max.retries": 0})
        except ValueError:
            raise VouchlineError("the schema registry's address must start with http:// or https://") from None
        self._schemas: dict[int, Any] = {}

    def schema(self, number: int) -> Any:
        if number not in self._schemas:
            with _asking(f"for the schema {number}"):
                found = self._client.get_schema(number)
                texts: list[Any] = [*self._referenced(found), found.schema_str]
            try:
                named: dict[str, Any] = {}
                parsed = [fastavro.parse_schema(json.loads(text), named) for text in dict.fromkeys(texts)]
            except Exception as error:
                raise InvalidEvent(f"the registry's schema {number} is no Avro schema: {error!r}") from None
            self._schemas[number] = parsed[-1]
        return self._schemas[number]

    def _referenced(self, schema: Any) -> Iterator[Any]:
        for reference in schema.references or ():
            inner = self._client.get_version(reference.subject, reference.version).schema
            yield from (*self._referenced(inner), inner.schema_str)

    def register(self, subject: str, schema: Any) -> int:
        from confluent_kafka.schema_registry import Schema

        with _asking(f"to register {subject}"):
            return self._client.register_schema(subject, Schema(json.dumps(schema), "AVRO"))


@contextmanager
def _asking(what: str) -> Iterator[None]:
    """Only the registry's own word that a schema is unknown is held against an event."""
    try:
        yield
    except Exception as error:
        if getattr(error, "error_code", None) in (_NO_SUCH_SCHEMA, 40400):
            raise InvalidEvent(f"the registry was asked {what}, and has none") from None
        raise Unavailable(f"the schema registry, asked {what}, failed: {error}") from None
