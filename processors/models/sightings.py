"""Describing inputs for the ring of recent inputs."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vouchline.processors.models.hub import Floats
from vouchline.processors.models.neighbours import Ints, Scored
from vouchline.processors.models.rehearsal import Rehearsed, outlook
from vouchline.processors.protocols.decider import Proposal
from vouchline.processors.protocols.sightings import Sighting
from vouchline.processors.risk.recent_inputs import packed
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import dump


class Sighter:
    """Adds sightings to the proposals of the head with this `fingerprint`, whose examples have these `classes`."""

    def __init__(self, fingerprint: str, options: Sequence[Any], classes: Ints, rehearsed: Rehearsed) -> None:
        if rehearsed["format"] != 1:
            raise CatalogError("it was fitted by a later version of Vouchline")
        self._fingerprint = fingerprint
        self._weights = rehearsed["weights"]
        self._reach = rehearsed["reach"]
        self._examples = len(classes)
        counts = Counter(classes.tolist())
        self._usual = {dump(option).decode(): counts[at] / len(classes) for at, option in enumerate(options)}

    def add_to(self, proposals: Sequence[Proposal], points: Floats, scored: Scored) -> list[Proposal]:
        sighted = []
        for proposal, point, (nearest, signals) in zip(proposals, points, outlook(scored), strict=True):
            option = dump(proposal.value).decode()
            sighting = Sighting(
                model=self._fingerprint,
                vector=packed(point),
                odds=round(math.log(proposal.novelty or 1), 4),
                nearest=nearest,
                signals=signals,
                option=option,
                usual=self._usual.get(option, 0.0),
                examples=self._examples,
                weights=self._weights,
                reach=self._reach,
            )
            sighted.append(replace(proposal, sighting=sighting))
        return sighted
