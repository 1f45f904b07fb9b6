"""What one answer rests on, how much of that is deterministic, and which safeguards fired on the way."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from vouchline.schemas.values import show


@dataclass(frozen=True)
class Grounds:
    fields: list[str]
    computed: list[str]
    """The parts that are pure functions."""
    recorded: list[str]
    """Lookups and histories, which replay takes as they were stored."""
    judged: list[str]
    """Models and people."""
    deterministic: float
    """The share of these steps that is computed."""
    safeguards: list[str]


def grounds(
    question: str,
    manifest: dict[str, Any],
    results: dict[str, Any],
    failed: dict[str, str],
    payloads: list[dict[str, Any]],
) -> Grounds:
    """`results` and `failed` are those of the parts that ran, in their order."""
    parts = manifest["parts"]
    ran = [name for name in results | failed if question in parts.get(name, {}).get("needed_by", ())]
    answer = [payload["answers"][question] for payload in payloads if "answers" in payload][-1]
    if answer["status"] == "forced":  # then nothing else counted
        unmet = [name for name in ran if parts[name]["kind"].endswith("hard check") and results.get(name) is not True]
        behind = _behind(
            [*unmet, *(name for name in ran if parts[name]["kind"] == "otherwise")], parts, payloads[0].get("via", {})
        )
        resting = [name for name in ran if name in behind] or ran
    else:
        resting = ran
    natures: dict[str, list[str]] = {"computed": [], "recorded": [], "judged": []}
    for name in resting:
        kind = parts[name]["kind"]
        natures[_nature(kind)].append("System 1" if kind == "model" else parts[name]["function"])
    natures["judged"] += ["the slow path"] * any(question in payload.get("rounds", ()) for payload in payloads)
    natures["judged"] += ["a person"] * (answer["by"] == "human")
    fields = [field for field in manifest["fields"] if any(field in parts[name]["reads"] for name in resting)]
    share = len(natures["computed"]) / (sum(map(len, natures.values())) or 1)
    fired = [*_of_parts(ran, parts, results, failed), *_of_stages(question, parts, payloads)]
    return Grounds(fields, **natures, deterministic=round(share, 3), safeguards=fired)


def _nature(kind: str) -> str:
    if kind in ("model", "recorded reading"):
        return "judged"
    return "recorded" if kind.startswith(("recorded", "history")) else "computed"


def was_broken(guard: str, reasons: list[str]) -> bool:
    """Whether an answer's reasons say that this hard check or constraint did not hold."""
    return any(
        (why.startswith(f"{guard} ") and why != f"{guard} = True")
        or guard in why.partition(" most probable answer that keeps ")[2].split(", ")
        for why in reasons
    )


def _behind(names: list[str], parts: dict[str, Any], via: dict[str, str]) -> list[str]:
    for name in names:
        names += [read for read in (*parts[name]["reads"], via.get(name, name)) if read in parts and read not in names]
    return names


def _of_parts(ran: list[str], parts: dict[str, Any], results: dict[str, Any], failed: dict[str, str]) -> Iterator[str]:
    for name in sorted(ran, key=lambda name: name not in failed):  # a failure before what follows from it
        kind, function = parts[name]["kind"], parts[name]["function"]
        if kind.endswith("hard check") and results.get(name) is not True:
            yield f"the hard check {function} {'failed' if name in results else 'could not be evaluated'}"
        elif name in failed and not failed[name].startswith("lacks"):
            yield f"{function} {failed[name]}"
        elif kind.endswith("fallback") and name in results:
            yield f"the fallback {function} stood in"


def _of_stages(question: str, parts: dict[str, Any], payloads: list[dict[str, Any]]) -> Iterator[str]:
    first = next(payload["answers"][question] for payload in payloads if "answers" in payload)
    for payload in payloads:
        proposed = payload.get("models", {}).get(question)
        if proposed and "failure" not in proposed and first["status"] != "forced" and first["by"] != "s1":
            yield f"System 1's proposal {show(proposed['value'])} was not let through alone"
        for one in payload.get("rounds", {}).get(question, ()):
            yield from (f"an answer of the slow path was refused ({kind})" for kind in (one["objection"] or ())[:1])
        if (payload.get("gates", {}).get(question, {}).get("calibration") or {}).get("stopped"):
            yield "labels had stopped the question"
        if payload.get("limits", {}).get(question, {}).get("full"):
            yield "its limit was reached"
    for name, part in parts.items():
        if part["kind"] == "constraint" and was_broken(name, first["reasons"]):
            yield f"the constraint {name} did not hold"
    if first["status"] == "abstain":
        yield "it abstained, and went to a person"
