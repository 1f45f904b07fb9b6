"""The base of deciders that improve on another one, and can replace it while the app runs."""

from collections.abc import Sequence
from copy import copy
from typing import Self

from vouchline.processors.models.ensembles import Ensemble
from vouchline.processors.protocols.decider import UNTRAINED, Decider, Proposal, Row, Task, trains


class Refinement(Ensemble):
    """An ensemble whose one declared member is the decider that it improves on.

    A model that was fitted before the refinement was added still suits the app, and runs without it. So the new fit has
    a model to be compared with, and to be rolled back to.
    """

    _is_fitted = False

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Propose an answer for each row. Until it is fitted, it declines them all."""
        return super().propose(task, rows) if self._is_fitted else [UNTRAINED] * len(rows)

    def _fitted(self, members: Sequence[Decider], **attributes: object) -> Self:
        """A copy that answers, with these members and attributes."""
        fitted = copy(self)
        vars(fitted).update(attributes, members=tuple(members), _is_fitted=True)
        return fitted

    @property
    def trains(self) -> bool:
        """Whether it learns from the labels of a fit, which it does only if its decider does."""
        return trains(self.members[0])


def without(kinds: tuple[type[Refinement], ...], decider: Decider) -> Decider:
    """An untrained decider as it was before refinements of these kinds were added, at any depth."""
    if not isinstance(decider, Ensemble):
        return decider
    if isinstance(decider, kinds):
        return without(kinds, decider.members[0])
    earlier = copy(decider)
    earlier.members = tuple(without(kinds, member) for member in decider.members)
    return earlier


def contains(kind: type[Refinement], decider: Decider | None) -> bool:
    """Whether the decider is of this kind, or has a member that is, at any depth."""
    members = decider.members if isinstance(decider, Ensemble) else ()
    return isinstance(decider, kind) or any(contains(kind, member) for member in members)
