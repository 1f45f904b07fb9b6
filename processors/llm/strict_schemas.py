"""Narrows a JSON schema to the subset that OpenAI's guide to structured outputs lists under "Supported schemas".

The prompt still has the whole schema, and the reply is validated against all of it. A dict or a tuple has no form in
the subset, so it stays as it is, and a server that refuses it is asked again with no schema.
"""

import re
from typing import Any

_LEFT_OUT = {"default", "discriminator", "examples", "maxLength", "minLength", "uniqueItems"}
_FORMATS = {"date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"}
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
"""Pydantic's pattern for a Decimal has one, and a server cannot make a grammar of it."""


def strict_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema with every property required, no others allowed, and none of the keywords that are refused."""
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    strict: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):
            strict[keyword] = {name: strict_schema(one) for name, one in value.items()}
        elif keyword in ("anyOf", "oneOf"):
            strict["anyOf"] = list(map(strict_schema, value))
        elif keyword == "items":
            strict[keyword] = strict_schema(value)
        elif not _is_refused(keyword, value):
            strict[keyword] = value
    if "properties" in strict:
        strict |= {"required": list(strict["properties"]), "additionalProperties": False}
    return strict


def _is_refused(keyword: str, value: Any) -> bool:
    if keyword == "format":
        return value not in _FORMATS
    return bool(_LOOKAROUND.search(value)) if keyword == "pattern" else keyword in _LEFT_OUT
