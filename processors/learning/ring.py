"""A question's ring of recent inputs: a copy in memory of what the gate's state has, which it writes through."""

from vouchline.processors.cases.themes import ThemeMark
from vouchline.processors.learning.ring_rows import (
    RING_INPUT,
    InputRow,
    expiry_after,
    input_key,
    read_head,
    read_input,
    write_head,
)
from vouchline.processors.learning.themes import UNFAMILIAR, RecentThemes
from vouchline.processors.protocols.sightings import Sighting
from vouchline.processors.risk.logistic import chance, log_odds
from vouchline.processors.risk.novelty_evidence import View, evidence
from vouchline.processors.risk.recent_inputs import SIZE, RecentInputs, Seen, unpacked
from vouchline.processors.state.store import NEVER, KeyValueStore
from vouchline.schemas.values import dump

# Both were chosen on the training rows of Banking77.
_STILL_UNSEEN = 0.2  # the part of the unfamiliar share that counts for an option which only labels have taught
_FALL_POWER = 1.5  # the odds fall by this power of the gate's share over the mean share that the ring's inputs met


class Ring:
    """If a transaction is aborted, the state's stamp is no longer this copy's, and the caller makes a new one."""

    def __init__(self, state: KeyValueStore, key: bytes) -> None:
        self._key = key
        self._head = read_head(state, key)
        self.rows: list[InputRow | None] = [None] * SIZE
        """By place."""
        self.places: dict[str, int] = {}
        """By case."""
        self.inputs: RecentInputs | None = None
        """None until the first vector shows how wide they are."""
        self._themes = RecentThemes()
        for place in range(self._head["places"]):
            if row := read_input(state, input_key(key, place)):
                self._put(row)

    def is_copy_of(self, state: KeyValueStore) -> bool:
        return read_head(state, self._key)["stamp"] == self._head["stamp"]

    def chance(self, case: str, sighting: Sighting, share: float) -> float:
        """That the input is of an unseen class. `share` is the gate's estimate of how many are."""
        seen = _seen(sighting, share)
        # For an option that only labels have taught, the neighbours were judged before it was known.
        if sighting["weights"] is None or not sighting["usual"]:
            return round(seen.chance, 6)
        view = View(sighting["nearest"], sighting["signals"], sighting["usual"], sighting["examples"], share)
        features = evidence([view], [self._inputs_like(seen).around(seen, self.places.get(case))])
        return round(float(chance(log_odds(sighting["weights"], features))[0]), 6)

    def chance_after_rulings(self, case: str, sighting: Sighting, share: float) -> float:
        """As `chance`, while the model has borrowed lessons. It then knows much that was new when these inputs came."""
        if not sighting["usual"]:
            return self.chance(case, sighting, share * _STILL_UNSEEN)
        stale = self.chance(case, sighting, share)
        fall = min(share / (self.inputs.mean_share() or share), 1) ** _FALL_POWER if self.inputs else 1
        return round(float(stale * fall / (stale * fall + 1 - stale)), 6)

    def add(
        self, state: KeyValueStore, case: str, sighting: Sighting, share: float, chance: float, now: int
    ) -> ThemeMark | None:
        """Put the case in place of the oldest, unless it is here already. Returns its theme, if it is unfamiliar."""
        if case in self.places:
            return None
        inputs = self._inputs_like(_seen(sighting, share))
        theme = self._themes.theme_for(case, sighting, inputs) if chance >= UNFAMILIAR else None
        head = self._head
        row = InputRow(
            ring=self._key.hex(),
            number=head["count"],
            case=case,
            vector=sighting["vector"],
            odds=sighting["odds"],
            option=sighting["option"],
            nearest=sighting["nearest"][0],
            share=share,
            chance=chance,
            theme=theme["id"] if theme else None,
        )
        self._put(row)
        state.put(input_key(self._key, row["number"] % SIZE), dump((RING_INPUT, 1, row)), NEVER)
        head["count"] += 1
        head["places"] = min(head["count"], SIZE)
        head["expires"] = expiry_after(now)
        write_head(state, self._key, head, case)
        return theme

    def _put(self, row: InputRow) -> None:
        place = row["number"] % SIZE
        if former := self.rows[place]:
            del self.places[former["case"]]
        self.rows[place], self.places[row["case"]] = row, place
        self._themes.put(place, row["case"], row["theme"])
        seen = Seen(unpacked(row["vector"]), row["odds"], row["option"], row["nearest"], row["share"])
        self._inputs_like(seen).put(row["number"], seen)

    def _inputs_like(self, seen: Seen) -> RecentInputs:
        self.inputs = self.inputs or RecentInputs(len(seen.vector))
        self.inputs.count = max(self.inputs.count, self._head["count"])  # the latest may have been erased
        return self.inputs


def _seen(sighting: Sighting, share: float) -> Seen:
    return Seen(unpacked(sighting["vector"]), sighting["odds"], sighting["option"], sighting["nearest"][0], share)
