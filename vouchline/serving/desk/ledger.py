"""The fold of the desk's records, by which all servers agree on each case's state. It reads no clock.

A claim is a case's whole next state. Its key is `CASE/TURN/NONCE`, and its turn is one more than that of the claim on
which it builds. Of a case's claims, the one with the highest turn stands, and of several with that turn, the first.

No two claims share a key, so compaction removes only those that have a tombstone. The result thus depends only on the
records that the topic still has, and is the same for a server that has read them all as for one that starts now.
"""

from typing import NamedTuple

from vouchline.serving.desk.records import CaseState, Visit, fields_of

_VISIT = "/reviewer/"


class Claim(NamedTuple):
    turn: int
    offset: int
    key: str
    state: CaseState


_NO_CLAIM = Claim(0, -1, "", CaseState())


def claim_key(case: str, turn: int, nonce: str) -> str:
    """It starts with the case, as erasure goes by that."""
    return f"{case}/{turn}/{nonce}"


def visit_key(reviewer: str) -> str:
    return _VISIT + reviewer


class Ledger:
    def __init__(self) -> None:
        self._claims: dict[str, dict[str, Claim]] = {}
        """By case and key, those that have no tombstone."""
        self.states: dict[str, CaseState] = {}
        """By case, that of its standing claim."""
        self.visits: dict[str, int] = {}
        """By reviewer, when they were last at the desk."""

    def take(self, offset: int, key: str, value: bytes | None) -> bool:
        """Fold in the next record. Returns whether it is a claim that now stands. Raises ValueError if unreadable."""
        if key.startswith(_VISIT):
            self._take_visit(key.removeprefix(_VISIT), value)
            return False
        case, turn, _ = key.split("/")
        if value is None:
            self._drop(case, key)
            return False
        claim = Claim(int(turn), offset, key, CaseState.model_validate(fields_of(value)))
        self._claims.setdefault(case, {})[key] = claim
        standing = self.standing(case)
        self.states[case] = standing.state
        return standing is claim

    def _take_visit(self, reviewer: str, value: bytes | None) -> None:
        if value is None:
            self.visits.pop(reviewer, None)
        else:
            self.visits[reviewer] = Visit.model_validate(fields_of(value)).at

    def _drop(self, case: str, key: str) -> None:
        claims = self._claims.get(case, {})
        claims.pop(key, None)
        if claims:
            self.states[case] = self.standing(case).state
        else:
            self._claims.pop(case, None)
            self.states.pop(case, None)

    def forget_before(self, offset: int) -> None:
        """Drop the claims that were deleted from the start of the topic, as a server that starts now lacks them."""
        for case, claims in list(self._claims.items()):
            for key in [key for key, claim in claims.items() if claim.offset < offset]:
                self._drop(case, key)

    def standing(self, case: str) -> Claim:
        claims = self._claims.get(case, {}).values()
        return max(claims, key=lambda claim: (claim.turn, -claim.offset), default=_NO_CLAIM)

    def superseded(self, case: str) -> list[str]:
        """The keys of the case's claims that can never stand again."""
        standing = self.standing(case)
        return [key for key in self._claims.get(case, ()) if key != standing.key]
