"""Sorting unfamiliar inputs into themes as they pass the risk gate.

All that is kept is a theme's id beside each input in the ring, so a theme has nothing of a case that has left that.
"""

from hashlib import sha256

import numpy as np

from vouchline.processors.cases.themes import ThemeMark
from vouchline.processors.protocols.sightings import Sighting
from vouchline.processors.risk.recent_inputs import SIZE, RecentInputs, unpacked

UNFAMILIAR = 0.5
"""An input joins a theme if it has at least this chance of being of a class that the model has not seen."""

_TYPICAL = 3


class RecentThemes:
    """The theme of each input in a ring, by its place."""

    def __init__(self) -> None:
        self._cases = [""] * SIZE
        self._themes = np.full(SIZE, -1)

    def put(self, place: int, case: str, theme: str | None) -> None:
        self._cases[place] = case
        self._themes[place] = int(theme, 16) if theme else -1

    def theme_for(self, case: str, sighting: Sighting, inputs: RecentInputs) -> ThemeMark:
        """The theme whose members are most like a new input on average, or a new one if none is within reach."""
        vector, among = unpacked(sighting["vector"]), SIZE - self._cases.count("") + 1
        places = np.flatnonzero(self._themes >= 0)
        themes, members = np.unique(self._themes[places], return_inverse=True)
        likeness = np.bincount(members, inputs.likeness(vector)[places]) / np.bincount(members)
        if not len(themes) or likeness.max() < sighting["reach"]:
            return ThemeMark(id=sha256(case.encode()).hexdigest()[:10], size=1, among=among, typical=[case])
        nearest = likeness.argmax()
        places = places[members == nearest]
        cases = [*(self._cases[place] for place in places), case]
        points = np.vstack([inputs.vectors[places], vector])
        distances = ((points - points.mean(0)) ** 2).sum(1).round(5)
        typical = [cases[at] for at in distances.argsort(kind="stable")[:_TYPICAL]]
        return ThemeMark(id=f"{themes[nearest]:010x}", size=len(cases), among=among, typical=typical)
