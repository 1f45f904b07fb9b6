"""A stored case's payloads: what its parts gave, and how they look with sensitive values masked."""

from typing import Any

from vouchline.schemas.chain import Trace
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.values import parse


def results_in(payloads: list[dict[str, Any]]) -> tuple[dict[str, Any], dict[str, str]]:
    """What each part gave, and why others gave nothing."""
    values, failed = dict[str, Any](), dict[str, str]()
    for payload in payloads:
        values |= payload.get("facts", {})
        values |= {f"{question}.rule": value for question, value in payload.get("proposals", {}).items()}
        failed |= payload.get("failed", {})
    return values, failed


def sensitive_in(trace: Trace, present: bytes) -> set[str]:
    return {name for one in (*trace.manifests.values(), present) for name in parse(one).get("sensitive", ())}


def masked(payloads: list[dict[str, Any]], names: set[str], parts: dict[str, Any]) -> list[dict[str, Any]]:
    reads = {name: part["reads"] for name, part in parts.items()}
    names = names | {name for name in parts if parts[name]["kind"] == "history" and names.issuperset(reads[name])}
    names |= {fallback for name, fallback in payloads[0].get("via", {}).items() if name in names}
    mask, (values, failed) = Mask(names, reads), results_in(payloads)
    facts = payloads[0]["event"] | values

    def told(reason: str) -> Any:
        """A catalog that did not yet call a value sensitive spelt it out."""
        for part, why in failed.items():
            reason = reason.replace(why, mask.failure(part, why))
        return mask.within(facts, mask.unsaid(reason))

    for payload in payloads:
        for section in payload.keys() & {"event", "facts", "proposals"}:
            payload[section] = mask.over(facts, payload[section])
        payload["failed"] = {part: told(why) for part, why in payload.get("failed", {}).items()}
        for proposal in payload.get("models", {}).values():
            proposal |= {key: mask.within(facts, held) for key, held in proposal.items()}
        for one in (one for rounds in payload.get("rounds", {}).values() for one in rounds):
            one["proposal"] = {key: mask.within(facts, held) for key, held in one["proposal"].items()}
            one["objection"] = one["objection"] and list(map(told, one["objection"]))
        for answer in payload.get("answers", {}).values():
            answer["value"], answer["reasons"] = mask.within(facts, answer["value"]), list(map(told, answer["reasons"]))
            for quote in answer.get("evidence", ()):
                quote["text"] = MASK if quote["of"] in names else mask.within(facts, quote["text"])
    return payloads
