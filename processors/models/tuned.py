"""A `Head` or a `CrossEncoder` that answers with a model which `models tune` has adapted to its question."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

from vouchline.processors.models.cross_encoder import CrossEncoder
from vouchline.processors.models.head import Head
from vouchline.processors.models.hub import MODEL_DIR, Network
from vouchline.processors.models.refinement import Refinement
from vouchline.processors.models.tuning_record import TuningRecord, tuning_of
from vouchline.processors.protocols.decider import Lesson, Proposal, Row, State, Task, restore, warm
from vouchline.schemas.errors import CatalogError, VouchlineError

_FEWEST_UNSEEN = 10


class Tuned(Refinement):
    """A decider that answers with a model which `vouchline models tune` has adapted to the question.

    It takes effect with the next fit. Until then the fitted model in use goes on as it is, so that the new one must
    pass the promotion tests against it, and can be rolled back.

    A `Head` runs its own encoder too, which alone judges whether an input is unfamiliar. A tuned encoder cannot, as it
    has learned to pull every text towards one of the classes that it knows.

    Args:
        decider: The `Head` or `CrossEncoder` that the question had before.
        folder: What `models tune` wrote. Every worker needs it, at this path or under `$VOUCHLINE_MODEL_DIR`.

    Raises:
        CatalogError: `decider` is of another kind, or `folder` is no path.
    """

    _kind = "tuned"

    def __init__(self, decider: Head | CrossEncoder, folder: str | os.PathLike[str]) -> None:
        if not isinstance(decider, Head | CrossEncoder):
            raise CatalogError(f"Tuned was given {decider!r}; give it a Head() or a CrossEncoder()")
        if not isinstance(folder, str | os.PathLike) or not folder:
            raise CatalogError(f"Tuned has folder={folder!r}; name the folder that `vouchline models tune` wrote")
        # The folder is in the fingerprint only after training, so a model of an earlier tuning still suits the app.
        super().__init__([decider])
        self._network = Network(folder)

    def warm(self) -> None:
        """Load the models, so that the first case is not slow.

        Raises:
            CatalogError: The folder is not on this machine, or holds no tuned model.
        """
        if self._is_fitted:
            super().warm()
        else:
            self._record()
            warm(self._on(self._network))

    def _join(self, parts: Sequence[Proposal]) -> Proposal:
        """The tuned model's answer, with what the base one says of the input. Neither stands in for the other."""
        base, tuned = parts[0], parts[-1]
        chosen = base if base.failure else tuned
        return replace(chosen, novelty=base.novelty, sighting=base.sighting, by="")

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[object]) -> State:
        """Note the folder's files. A `Head` is trained on each encoder, and learns its confidence on untuned rows.

        Raises:
            VouchlineError: The folder is missing or holds no tuned model, or it was tuned on nearly all the rows.
        """
        record, base, tuned = self._record(), self.members[0], self._on(self._network)
        members: list[State] = [{}]
        if isinstance(base, Head) and isinstance(tuned, Head):
            unseen = [at for at, row in enumerate(rows) if not record.trained_on(row.values())]
            if len(unseen) < _FEWEST_UNSEEN:
                raise VouchlineError(
                    f"{self._network.source} was tuned on all but {len(unseen)} of the rows for {task.question}, "
                    "so its confidence cannot be learned; fit on the whole file that it was tuned on, or add rows"
                )
            members = [base.train(task, rows, answers), tuned.train(task, rows, answers, scored_on=unseen)]
        return {"folder": self._network.source, "files": self._network.fingerprint, "members": members}

    def restore(self, task: Task, state: State) -> Self:
        """Return a copy that answers with the model that `train` used: the one in this folder, or in its folder then.

        Raises:
            CatalogError: Neither folder holds that model.
        """
        for network in (self._network, Network(state["folder"])):
            if network.folder and network.on_disk and network.fingerprint == state["files"]:
                break
        else:
            raise CatalogError(
                f"it was fitted with a tuned model that is not on this machine; copy the folder {state['folder']} here"
            )
        base, tuned = self.members[0], self._on(network)
        deciders = [base, tuned] if isinstance(base, Head) else [tuned]
        members = [restore(one, task, own) for one, own in zip(deciders, state["members"], strict=True)]
        return self._fitted(members, _network=network)

    def teach(self, task: Task, lessons: Mapping[str, Lesson | None]) -> None:
        """Pass each lesson on. One from before the tuning keeps its vector for the base encoder, and gets another."""
        base = next(iter(self._learners()), "")
        passed = dict(lessons)
        for name, lesson in lessons.items():
            if lesson and type(lesson.digest) is not dict:
                passed[name] = lesson._replace(digest={base: lesson.digest})
        super().teach(task, passed)

    def _on(self, network: Network) -> Head | CrossEncoder:
        return with_model(self.members[0], network.source)

    def _record(self) -> TuningRecord:
        source = self._network.source
        if not self._network.folder:  # or else the hub would be asked for a stranger's model of that name
            raise CatalogError(f"the tuned model {source} is no folder here, or under ${MODEL_DIR}; copy it there")
        if (record := tuning_of(self._network)) is None:
            raise CatalogError(f"the model {source} was not made by `vouchline models tune`; use it without Tuned")
        return record


def with_model(decider: object, source: str) -> Head | CrossEncoder:
    """A decider like this `Head` or `CrossEncoder`, which runs another model."""
    return CrossEncoder(source, decider.hypothesis) if isinstance(decider, CrossEncoder) else Head(source)
