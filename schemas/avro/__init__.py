"""Our Avro schemas, in the single-object encoding: a marker, the schema's fingerprint, the datum."""

import json
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any

import fastavro
from fastavro import _read_py
from fastavro.schema import fingerprint, to_parsing_canonical_form

from vouchline.schemas.values import TOO_DEEP

MARKER = b"\xc3\x01"
HEADER_SIZE = 10

_SHALLOW = 1024
"""Each level takes a byte, so a datum of this size cannot nest deeply enough to overflow the stack."""


_LONGEST_DECIMAL = 1000
_foreign = ContextVar("foreign", default=False)
_read_decimal: Any = fastavro.read.LOGICAL_READERS["bytes-decimal"]


def _short_decimal(data: bytes, *schemas: Any) -> Any:
    """Read a decimal, but refuse a very long one in a record that we did not write.

    The time to convert one grows with the square of its size, up to minutes within the limit on a record.
    """
    if len(data) > _LONGEST_DECIMAL and _foreign.get():  # other uses of fastavro in this process are unaffected
        raise ValueError(f"a decimal has {len(data):,} bytes; the limit is {_LONGEST_DECIMAL:,}")
    return _read_decimal(data, *schemas)


fastavro.read.LOGICAL_READERS["bytes-decimal"] = _short_decimal


def header(schema: Any) -> bytes:
    """The first 10 bytes of a record of this schema: the marker, and the schema's CRC-64 fingerprint."""
    return MARKER + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


def long(number: int) -> bytes:
    """Encode an Avro int or long that is not negative. For records too frequent to pass through fastavro."""
    number <<= 1
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_long(data: bytes, at: int) -> tuple[int, int]:
    """Decode the Avro int or long that starts at `at`. Returns it, and the offset after it."""
    number = shift = 0
    while (byte := data[at]) & 0x80 and shift < 63:
        number |= (byte & 0x7F) << shift
        shift += 7
        at += 1
    number |= byte << shift
    return (number >> 1) ^ -(number & 1), at + 1


def sized(data: bytes) -> bytes:
    """Encode Avro bytes, or a string's UTF-8."""
    return LONGS[len(data)] + data


class _Longs(dict[int, bytes]):
    def __missing__(self, number: int) -> bytes:
        return long(number)


LONGS = _Longs({number: long(number) for number in range(1024)})
"""`long` as a table, which is quicker for small numbers."""


class Format:
    """One of the `.avsc` files beside this module."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.source = json.loads((files(__package__) / f"{name}.avsc").read_bytes())
        self.schema = fastavro.parse_schema(self.source)
        self.header = header(self.source)

    def encode(self, record: dict[str, Any], prefix: bytes | None = None) -> bytes:
        """The record after its header, or after `prefix`, such as a schema registry's framing."""
        out = BytesIO()
        out.write(prefix or self.header)
        fastavro.schemaless_writer(out, self.schema, record)
        return out.getvalue()

    def decode(self, data: bytes) -> dict[str, Any]:
        """Raises ValueError unless `data` is exactly one record of this format."""
        if not data.startswith(self.header):
            raise ValueError(f"not a {self.name} record of a format that this release knows")
        record: dict[str, Any] = read(data[HEADER_SIZE:], self.schema)
        return record


def read(datum: bytes, writer: Any, reader: Any = None, foreign: bool = False) -> Any:
    """Decode exactly one datum that has no header. Raises ValueError if it does not fit the `writer`'s schema.

    A `foreign` datum is one that we did not write, and is held to limits on nesting and on decimals.
    """
    stream = BytesIO(datum)
    # The compiled reader has no limit on recursion: a deep record would kill the process.
    may_be_deep = foreign and len(datum) > _SHALLOW and _recursive([writer, *_named(writer)])
    decoder: Any = _read_py if may_be_deep else fastavro
    before = _foreign.set(foreign)
    try:
        record = decoder.schemaless_reader(stream, writer, reader)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except Exception as error:  # fastavro has no error type of its own for damaged data
        raise ValueError(f"the Avro data does not fit its schema ({type(error).__name__}: {error})") from None
    finally:
        _foreign.reset(before)
    if stream.read(1):
        raise ValueError("bytes are left after the Avro record, so it was written with another schema")
    return record


def _named(schema: Any) -> list[Any]:
    """The named types that a parsed schema refers to."""
    return list(schema.get("__named_schemas", {}).values()) if isinstance(schema, dict) else []


def _recursive(schema: Any, within: tuple[Any, ...] = ()) -> bool:
    """Whether a type can hold itself. `within` names the types that enclose it."""
    if isinstance(schema, str):
        return schema in within
    if isinstance(schema, list):
        return any(_recursive(member, within) for member in schema)
    return _recursive(inner_types(schema), (*within, schema.get("name")))


def inner_types(schema: dict[str, Any]) -> list[Any]:
    """The types of a record's fields, an array's items or a map's values."""
    fields = [field["type"] for field in schema.get("fields", ())]
    return fields + [schema[word] for word in ("items", "values") if word in schema]


@cache
def published(name: str) -> Format:
    """The format of `<name>.avsc`, parsed once."""
    return Format(name)
