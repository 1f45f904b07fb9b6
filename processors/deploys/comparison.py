"""What becomes of the state that one version of an app has stored, when another takes over."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

from vouchline.processors.deploys.inventory import in_words
from vouchline.schemas.supplements import StateKind, StoredState
from vouchline.schemas.values import parse, show

Fate = Literal["kept", "migrated", "started empty", "orphaned", "in doubt"]


class StateChange(NamedTuple):
    fate: Fate
    kind: StateKind | Literal["reviews"]
    name: str
    detail: str = ""
    is_loss: bool = False
    """Whether the deploy is refused for it, unless the operator accepts the loss."""


@dataclass(frozen=True)
class Holdings:
    """What is really stored. What holds nothing cannot be lost."""

    has_cases: bool = True
    remembers_ids: bool = True
    """False for a guard's journal, which keeps each verdict under its call's id alone."""
    parameters: Collection[str] | None = None
    """The names under which values have been set. With None, all count as set."""
    knowledge: Collection[tuple[str, str]] | None = None
    """The kind and the name of each item, likewise."""

    def has(self, state: StoredState) -> bool:
        if state["kind"] == "parameter":
            return self.parameters is None or parse(state["id"].encode())[0] in self.parameters
        if state["kind"] == "knowledge":
            kind, name = parse(state["id"].encode())
            return self.knowledge is None or any(kind == one[0] and name in (None, one[1]) for one in self.knowledge)
        return self.has_cases and (self.remembers_ids or state["kind"] != "ids")


_BACKFILL = "It gives no result until its window has passed, or `vouchline backfill` has filled it."
_WHEN_NEW: dict[StateKind, str] = {
    "events": "The topic is read from its start.",
    "history": _BACKFILL,
    "aggregate": _BACKFILL,
    "limit": "It does not count the answers that were given while the app lacked it.",
    "parameter": "It has its default until it is set.",
    "table": "It is loaded from its topic before any case is decided.",
}
_SAY_WAS = "If that is a rename, declare it with was=."
_KEEP_ORDER = "Keep the order of a tool's budgets, and declare a new one last."
_WHEN_LOST: dict[StateKind, str] = {
    "ids": "An event that is sent again would be decided twice. For a renamed field, declare it with was=. For "
    "another field, stop the workers and run `vouchline rekey`.",
    "history": f"This version lists no such field by the same key= and time=. {_SAY_WAS}",
    "aggregate": f"This version counts no such value by the same fields and code. {_SAY_WAS}",
    "limit": f"What it has counted could be given again. {_SAY_WAS}",
    "budget": f"What was spent could be spent again. {_SAY_WAS}",
    "parameter": f"The values that were set would no longer apply. {_SAY_WAS}",
    "knowledge": "Its items would no longer be read. If the fact was renamed, name them with item=.",
}
_WHEN_LEFT: dict[StateKind, str] = {
    "events": "Events that are still unread there are not decided.",
    "question": "A label for it becomes a dead letter.",
    "promise": "If labels have stopped or tightened it, that holds only for a limit that stays as it was.",
    "emit": "No notice follows if one of them is revised.",
}
"""For the kinds whose absence defeats no check."""
_ON_TOPICS = ("knowledge", "parameter")
"""They are there before any version reads them."""


def compare(
    before: Sequence[StoredState], after: Sequence[StoredState], holdings: Holdings | None = None
) -> list[StateChange]:
    """One change for each thing that either version keeps."""
    holdings = holdings or Holdings()
    old = {(one["kind"], one["id"]): one for one in before}
    displaced = dict(_displaced_budgets(before, after)) if holdings.has_cases else {}
    changes = []
    for state in after:
        if former := old.pop((state["kind"], state["id"]), None):
            if state["id"] in displaced:
                changes.append(StateChange("in doubt", "limit", former["name"], displaced[state["id"]], True))
            else:
                changes.append(_carried_over(former, state, holdings.has(former)))
        elif state["kind"] in _ON_TOPICS and holdings.has(state):
            changes.append(StateChange("kept", state["kind"], state["name"]))
        else:
            detail = _WHEN_NEW.get(state["kind"], "") if holdings.has_cases else ""
            changes.append(StateChange("started empty", state["kind"], state["name"], detail))
    return changes + [_orphaned(state, holdings.has(state)) for state in old.values()]


def _displaced_budgets(before: Sequence[StoredState], after: Sequence[StoredState]) -> Iterator[tuple[str, str]]:
    """The ids of a guard's budgets whose counts stay behind while their work goes to another, each with the reason.

    A budget goes by its place among those of its first tool, so one that is declared above it takes over its counts.
    """
    old, new = ({one["id"]: one for one in side if "tools" in one["terms"]} for side in (before, after))
    for own, other in product(old.keys() & new.keys(), new):
        was, now, others_now = old[own]["terms"], new[own]["terms"], new[other]["terms"]
        others_was = old[other]["terms"] if other in old else {"tools": []}
        handed_over = ({*was["tools"]} - {*now["tools"]}) & ({*others_now["tools"]} - {*others_was["tools"]})
        if _budget(was) == _budget(others_now) not in (_budget(now), _budget(others_was)):
            yield own, f"It has moved to {new[other]['name']}, without its counts. {_KEEP_ORDER}"
        elif handed_over:
            yield own, f"It hands {min(handed_over)} to {new[other]['name']}, which lacks what that tool has spent."


def _budget(terms: dict[str, Any]) -> list[Any]:
    return [terms.get(key) for key in ("tools", "size", "declared")]


def _orphaned(state: StoredState, holds_any: bool) -> StateChange:
    kind, name, terms = state["kind"], state["name"], state["terms"]
    if not holds_any:
        return StateChange("orphaned", kind, name, "It holds nothing.")
    if "doubt" in terms:
        return StateChange("in doubt", kind, name, terms["doubt"], is_loss=True)
    if terms.get("learns"):
        return StateChange("orphaned", kind, name, f"What its labels have taught would be lost. {_SAY_WAS}", True)
    return StateChange("orphaned", kind, name, _WHEN_LOST.get(kind) or _WHEN_LEFT.get(kind, ""), kind in _WHEN_LOST)


def _carried_over(former: StoredState, state: StoredState, holds_any: bool) -> StateChange:
    kind, name = state["kind"], state["name"]
    if holds_any and kind == "limit" and (doubt := _doubt_about_groups(former, state)):
        return StateChange("in doubt", kind, name, f"{doubt}, so a case may meet a count that is at zero.", True)
    if holds_any and _has_other_unit(former, state) and former["terms"]["to"] != state["terms"].get("to"):
        doubt = "Both to= and the code of uses= have changed, so its counts may be in another unit."
        return StateChange("in doubt", kind, name, doubt, True)
    if holds_any and (unread := {*former["terms"].get("about", ())} - {*state["terms"].get("about", ())}):
        return StateChange("in doubt", kind, name, f"It is no longer looked up by {min(unread)}. {_SAY_WAS}", True)
    notes = list(_notes(former, state)) if holds_any else []
    if how := former["terms"].get("moves"):
        return StateChange("migrated", kind, name, " ".join([how, *notes]))
    if former["name"] != name:
        return StateChange("migrated", kind, name, " ".join([f"It was {former['name']}.", *notes]))
    return StateChange("kept", kind, name, " ".join(notes))


def _doubt_about_groups(former: StoredState, state: StoredState) -> str | None:
    """Why a limit may sort cases into other groups than it did."""
    was, now = former["terms"], state["terms"]
    if was.get("declared") != now.get("declared"):
        return "It is declared by other fields or arguments, or by ones of other types"
    if dropped := _dropped_options(former, state):
        return f"It is counted by {now['per']}, which has lost {dropped}"
    if was.get("is_number") != now.get("is_number"):
        return "What it is counted by is of another type"
    # To rename a fact changes its code, and was= is the author's word that it is the same fact.
    if was.get("code") != now.get("code") and was["per"] == now["per"]:
        return "The code of what it is counted by has changed"
    if was.get("time", now.get("time")) != now.get("time"):
        return "Its periods go by another time="
    return None


def _has_other_unit(former: StoredState, state: StoredState) -> bool:
    """Whether the code of a limit's `uses=` has changed, other than by a rename."""
    was, now = former["terms"], state["terms"]
    return "unit" in was and was["unit"] != now.get("unit") and was["uses"] == now["uses"]


def _notes(former: StoredState, state: StoredState) -> Iterator[str]:
    was, now = former["terms"], state["terms"]
    if now.get("reach", 0) > was.get("reach", now.get("reach", 0)):
        yield (
            f"Its window grows from {in_words(was['reach'])} to {in_words(now['reach'])}. Where that reaches events "
            "which have expired, it gives no result until `vouchline backfill` has filled it."
        )
    if _has_other_unit(former, state):
        yield f"The code of {now['uses']} has changed, and its counts have what the former code gave."
    if state["kind"] == "question" and (dropped := _dropped_options(former, state)):
        yield f"It has lost {dropped}. {_SAY_WAS}"
    if state["kind"] == "parameter" and was["type"] != now["type"]:
        yield f"A value that was set and is no {now['type']} leaves it with none, until it is set again."


def _dropped_options(former: StoredState, state: StoredState) -> str:
    dropped = [one for one in former["terms"].get("options", ()) if one not in state["terms"].get("options", [one])]
    return f"the option {', '.join(map(show, dropped))}" if dropped else ""
