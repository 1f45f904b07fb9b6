"""Our Avro schemas, in the single-object encoding: a marker, the schema's fingerprint, the datum."""

import json
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

MARKER = b"\xc3\x01"
HEADER_SIZE = 10


def header(schema: Any) -> bytes:
    return MARKER + bytes.fromhex(fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO"))


def long(number: int) -> bytes:
    """An Avro int or long that is not negative. For records too frequent to pass through fastavro."""
    number <<= 1
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def sized(data: bytes) -> bytes:
    """An Avro string or bytes."""
    size = len(data)
    return (_SHORT[size] if size < len(_SHORT) else long(size)) + data


_SHORT = [long(number) for number in range(1024)]


class Format:
    """One of the `.avsc` files beside this module."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.source = json.loads((files(__package__) / f"{name}.avsc").read_bytes())
        self.schema = fastavro.parse_schema(self.source)
        self.header = header(self.source)

    def encode(self, record: dict[str, Any], prefix: bytes | None = None) -> bytes:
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


def read(datum: bytes, writer: Any, reader: Any = None) -> Any:
    stream = BytesIO(datum)
    try:
        record = fastavro.schemaless_reader(stream, writer, reader)
    except Exception as error:  # fastavro has no error type of its own for damaged data
        raise ValueError(f"the Avro data does not fit its schema ({type(error).__name__}: {error})") from None
    if stream.read(1):
        raise ValueError("bytes are left after the Avro record, so it was written with another schema")
    return record


@cache
def published(name: str) -> Format:
    return Format(name)
