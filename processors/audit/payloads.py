"""Reading a stored case's payloads: what its parts gave, and how they look with sensitive values masked."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from vouchline.processors.audit.runs import Payloads, defaults_tried_in, fallbacks_in, proposed_in, runs_in
from vouchline.processors.audit.stored_parts import StoredPart, own_parts, parts_in
from vouchline.processors.cases.failures import Failure, failures_from_text
from vouchline.processors.cases.reasons import without_cells
from vouchline.schemas.chain import Trace
from vouchline.schemas.field_paths import carried_over
from vouchline.schemas.masks import MASK, Mask
from vouchline.schemas.values import iso, millis, parse


class PartResults(NamedTuple):
    """What the parts of one case gave, in the order that they ran."""

    values: dict[str, Any]
    failures: dict[str, Failure]

    @property
    def ran(self) -> list[str]:
        """The names of the parts that gave a value, then of those that only failed."""
        return list(self.values | self.failures)


def results_in(payloads: list[dict[str, Any]]) -> PartResults:
    """Collect the parts' results from the payloads of all stages."""
    results = PartResults({}, {})
    for payload in payloads:
        results.values.update(payload.get("facts", {}))
        results.values.update({f"{question}.rule": value for question, value in payload.get("proposals", {}).items()})
        results.failures.update(failures_from_text(payload.get("failed", {})))
    return results


def standing_results(runs: list[Payloads], manifest: dict[str, Any]) -> PartResults:
    """Each part's latest result in these runs. One is gone once all that it served has been decided without it."""
    parts, standing = own_parts(manifest), PartResults({}, {})
    for run in runs:
        results, anew = results_in(run), set(proposed_in(run))
        for question in defaults_tried_in(run):
            results.failures.pop(f"{question}.rule", None)
        for name in standing.ran:
            served = set(parts[name].needed_by if name in parts else ())
            if name in results.values or name in results.failures or (served and served <= anew):
                standing.values.pop(name, None)
                standing.failures.pop(name, None)
        standing.values.update(results.values)
        standing.failures.update(results.failures)
    return standing


def sensitive_in(trace: Trace, present: bytes) -> set[str]:
    """The names that any of the trace's manifests, or the `present` one, calls sensitive."""
    return {name for manifest in (*trace.manifests.values(), present) for name in parse(manifest).get("sensitive", ())}


def masked(payloads: Payloads, names: set[str], manifests: list[dict[str, Any]], present: bytes) -> Payloads:
    """Mask the values of the sensitive `names` in the payloads, in place. `manifests` are those of the case's links.

    A revision repeats reasons from earlier runs, whose facts may differ, so each run's values are masked in all.
    So are the `secrets` of the `present` manifest.
    """
    runs = [run for run in runs_in(payloads) if "event" in run[0]] or [payloads]
    secrets = parse(present).get("secrets", ())
    for apply in [_masking(run, names, manifest, secrets) for run in runs for manifest in manifests]:
        for payload in payloads:
            apply(payload)
    return payloads


def _masking(
    run: Payloads, names: set[str], manifest: dict[str, Any], secrets: list[str]
) -> Callable[[dict[str, Any]], None]:
    """The function that masks, in any payload, what is sensitive in this run."""
    parts = manifest["parts"]
    names = _with_copies(names, parts_in(manifest), fallbacks_in(run))
    mask = Mask(names, {name: part["reads"] for name, part in parts.items()}, secrets)
    # Where a path was sensitive at the time, a reason already shows no more of its parent than it may.
    masked_then = {name for name in manifest.get("sensitive", ()) if "." in name}
    reason_mask = Mask(names - masked_then)
    values, failures = results_in(run)
    facts = run[0]["event"] | values

    def masked_text(text: str) -> Any:
        """A reason spells a value out if it was written before the value was declared sensitive."""
        for part, failure in failures.items():
            if part in mask.dependents:
                text = text.replace(str(failure), str(failure.masked()))
        return mask.in_value(facts, reason_mask.in_old_reason(without_cells(text, reason_mask.hides_all_of)))

    def masked_answer(value: Any) -> Any:
        if _is_hidden_quote(value, mask, facts):
            return value | {"text": MASK, "value": MASK}
        return mask.in_value(facts, value)

    def masked_proposal(proposal: dict[str, Any]) -> dict[str, Any]:
        return {key: masked_answer(value) for key, value in proposal.items()}

    def mask_payload(payload: dict[str, Any]) -> None:
        for name, version in payload.get("as_of", {}).items():
            if parts.get(name, {}).get("kind") == "recorded table" and _shows_hidden_time(
                version, mask, {name: facts.get(name)}
            ):
                version["from"] = MASK
        for question, value in payload.get("proposals", {}).items():
            payload["proposals"][question] = masked_answer(value)
        for section in payload.keys() & {"event", "facts", "proposals"}:
            payload[section] = mask.by_name(facts, payload[section])
        payload["failed"] = {part: masked_text(text) for part, text in payload.get("failed", {}).items()}
        cause = payload.get("cause", payload)
        for said in (cause, cause.get("label", {}), cause.get("label", {}).get("proposed", {})):
            said.update({key: mask.in_value(facts, said[key]) for key in said.keys() & {"value", "note"}})
        for proposal in payload.get("models", {}).values():
            proposal.update(masked_proposal(proposal))
        for rounds in payload.get("rounds", {}).values():
            for one in rounds:
                one["proposal"] = masked_proposal(one["proposal"])
                if one["objection"]:
                    one["objection"] = [masked_text(text) for text in one["objection"]]
        for answer in payload.get("answers", {}).values():
            answer["value"] = masked_answer(answer["value"])
            answer["reasons"] = [masked_text(reason) for reason in answer["reasons"]]
            for quote in answer.get("evidence", ()):
                quote["text"] = MASK if mask.hides_all_of(quote["of"] or "") else mask.in_value(facts, quote["text"])

    return mask_payload


def _is_hidden_quote(value: Any, mask: Mask, facts: dict[str, Any]) -> bool:
    """Whether an answer is a quote that has a sensitive value in it, or is a piece of a sensitive text."""
    if not (isinstance(value, dict) and {"text", "start", "end"} <= value.keys() and isinstance(value["text"], str)):
        return False
    text = value["text"]
    is_piece = any(isinstance(secret, str) and text in secret for _, secret in mask.places(facts))
    return is_piece or mask.in_value(facts, text) != text


def _shows_hidden_time(version: dict[str, Any], mask: Mask, row: dict[str, Any]) -> bool:
    """Whether the time of a row's version is a sensitive value, as it is where `time=` names a sensitive field."""
    for keys, value in mask.places(row):
        with suppress(TypeError, ValueError, OverflowError):
            if len(keys) == 1 or iso(millis(datetime.fromisoformat(value))) == version["from"]:
                return True
    return False


def _with_copies(declared: set[str], parts: dict[str, StoredPart], fallback_used: dict[str, str]) -> set[str]:
    """Add the histories, aggregates and paths that hold sensitive values, and the fallbacks that stood in for any."""
    names = set(declared)
    for name, part in parts.items():
        if part.kind == "history":
            names |= carried_over(declared, part.reads[0], name)
        elif part.aggregate and part.aggregate.tells_values and isinstance(part.aggregate.of, str):
            names |= carried_over(declared, part.aggregate.of, name)
        elif part.kind == "path":
            names |= carried_over(declared, name, name)
    for name, fallback in fallback_used.items():
        names |= carried_over(names, name, fallback)
    return names
