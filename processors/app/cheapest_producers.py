"""Among equivalent producers of facts, the plan with the lowest declared cost. A shared input is paid for once."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from vouchline.processors.catalog.parts import Part
from vouchline.processors.solving.choice import Limit, choose

_STEPS = 10**6  # clingo counts in whole numbers


def cheapest(parts: Mapping[str, Part], wanted: Iterable[str]) -> Mapping[str, Part]:
    """The parts, with each fact's chosen producer in its place, and the others as its first fallbacks.

    `wanted` is what is read by no part, and needed all the same.
    """
    if not any(part.equivalent for part in parts.values()):
        return parts
    places = {part: place for place, part in enumerate(parts.values())}
    producers = {name: [part, *(one for one in part.fallbacks if one.equivalent)] for name, part in parts.items()}
    limits: list[Limit] = [({places[one]: -1 for one in producers[name]}, -1) for name in wanted if name in parts]
    for part, place in places.items():
        if part.kind in ("hard check", "rule", "model", "constraint", "otherwise"):
            limits.append(({place: -1}, -1))
        for read in (parameter.name for parameter in part.signature()[0] if parameter.name in parts):
            limits.append(({place: 1} | {places[producer]: -1 for producer in producers[read]}, 0))
    scale = _STEPS / (max(part.cost for part in places) or 1)
    # At equal cost, the one that was declared first.
    chosen = choose([-round(2 * scale * part.cost) - part.equivalent for part in places], limits)

    planned = dict(parts)
    for name, (first, *others) in producers.items():
        best = next((one for one in others if places[one] in (chosen or ())), None)
        if best and places[first] not in (chosen or ()):
            demoted = planned[f"{name}.first"] = replace(first, name=f"{name}.first", kind="fallback", fallbacks=[])
            rest = [demoted, *(one for one in first.fallbacks if one is not best)]
            rest.sort(key=lambda one: one.cost if one.equivalent or one is demoted else float("inf"))
            planned[name] = replace(best, name=name, kind=first.kind, fallbacks=rest, replaces=first)
    return planned
