"""The headers that carry what a review's Avro schemas have no place for: its summaries, and what to mask in it."""

from collections.abc import Mapping
from typing import Any

from vouchline.schemas.values import dump, parse

BRIEFS_HEADER = "vouchline.briefs"
SENSITIVE_HEADER = "vouchline.sensitive"
BRIEF_KEYS = ("cause", "summary", "missing")


def brief_in(shown: Mapping[str, Any]) -> dict[str, Any]:
    """Those fields of an open question that tell a reviewer why it is open."""
    return {key: shown[key] for key in BRIEF_KEYS if key in shown}


def brief_headers(review: Mapping[str, Any]) -> dict[str, bytes]:
    headers = {BRIEFS_HEADER: dump({name: brief_in(shown) for name, shown in review["questions"].items()})}
    if "sensitive" in review:
        headers[SENSITIVE_HEADER] = dump(review["sensitive"])
    return headers


def with_briefs(record: dict[str, Any], headers: Mapping[str, bytes]) -> dict[str, Any]:
    """A decoded record of any topic, with what its headers add if it is a review."""
    if BRIEFS_HEADER not in headers or "questions" not in record:
        return record
    briefs = parse(headers[BRIEFS_HEADER])
    questions = {name: shown | brief_in(briefs.get(name, {})) for name, shown in record["questions"].items()}
    sensitive = {"sensitive": parse(headers[SENSITIVE_HEADER])} if SENSITIVE_HEADER in headers else {}
    return record | {"questions": questions} | sensitive
