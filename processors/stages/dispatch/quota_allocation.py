"""Keeping count of a limited answer, and giving what is left of it to the claims that are worth most together."""

from collections.abc import Sequence

from vouchline.processors.cases.model_runs import QuotaOutcome
from vouchline.processors.execution.context import Claim
from vouchline.processors.solving.choice import Limit, choose
from vouchline.processors.state.store import NEVER, KeyValueStore
from vouchline.schemas.values import dump, now, parse

_STEPS = 10_000  # clingo counts in whole numbers


def allot(state: KeyValueStore, claims: Sequence[Claim], horizon: int, seconds: float = 5) -> list[QuotaOutcome]:
    """For each claim, the names of its ledgers that are `full`. With none, it is granted."""
    used = {one.key: parse(state.get(one.key) or b"0") for claim in claims for one in claim.ledgers.values()}
    order = sorted(range(len(claims)), key=lambda place: -claims[place].worth)
    tried = [_in_order(claims, order, dict(used))]
    if any(tried[0].values()) and (chosen := _best(claims, used, seconds)):
        tried.append(_in_order(claims, sorted(order, key=lambda place: place not in chosen), dict(used)))
    full = max(tried, key=lambda found: sum(claims[place].worth for place in found if not found[place]))
    for place, claim in enumerate(claims):
        for key, _, uses, until in () if full[place] else claim.ledgers.values():
            used[key] += uses
            state.put(key, dump(used[key]), NEVER if until is None else max(now(), until) + horizon)
    return [{"full": full[place], "among": len(claims)} for place in range(len(claims))]


def _in_order(claims: Sequence[Claim], order: Sequence[int], used: dict[bytes, int]) -> dict[int, list[str]]:
    """This alone keeps the limits. The solver only suggests an order."""
    full = {}
    for place in order:
        claim = claims[place]
        full[place] = [name for name, one in claim.ledgers.items() if used[one.key] + one.uses > one.most]
        for one in () if full[place] else claim.ledgers.values():
            used[one.key] += one.uses
    return full


def _best(claims: Sequence[Claim], used: dict[bytes, int], seconds: float) -> set[int] | None:
    ledgers = [(place, one) for place, claim in enumerate(claims) for one in claim.ledgers.values()]
    if len({one.uses for _, one in ledgers}) == 1 and all(len(claim.ledgers) <= 1 for claim in claims):
        return None  # the order of worth is the best already
    uses: dict[bytes, dict[int, int]] = {key: {} for key in used}
    most: dict[bytes, int] = {}
    for place, one in ledgers:
        uses[one.key][place], most[one.key] = one.uses, min(most.get(one.key, one.most), one.most)
    limits: list[Limit] = []
    for key, amounts in uses.items():
        room = max(most[key] - used[key], 0)
        if sum(amounts.values()) > room:
            limits.append((amounts, room))
    if len(claims) < 2 or any(sum(amounts.values()) >= 2**31 for amounts, _ in limits):
        return None
    scale = _STEPS / (max(claim.worth for claim in claims) or 1)
    return choose([round(scale * claim.worth) for claim in claims], limits, seconds)
