"""Makes a decider of any fitted model that has `predict_proba`."""

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vouchline.processors.introspection.fingerprint import Fingerprints
from vouchline.processors.protocols.decider import Objection, Proposal, Row, Task, fingerprint_of
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import plain, show


class Classifier:
    """`classes` names the columns of `predict_proba`, and `features` makes the model's input from a list of rows.

    The model must not change once it is in use: its fingerprint is taken once, from its whole state,
    or from its own `fingerprint` attribute if it has one.
    """

    def __init__(
        self, model: Any, classes: Iterable[Any] | None = None, features: Callable[[Sequence[Row]], Any] | None = None
    ) -> None:
        name = type(model).__name__
        if not callable(getattr(model, "predict_proba", None)):
            raise CatalogError(f"a {name} has no predict_proba; give Classifier a model that has")
        if classes is None and (classes := getattr(model, "classes_", None)) is None:
            raise CatalogError(f"the {name} has no classes_; fit it first, or give Classifier classes=[...]")
        if features is not None and not callable(features):
            raise CatalogError(f"Classifier has features={features!r}; give a function from rows to the model's input")
        self.model, self.classes, self.features = model, [plain(label) for label in classes], features
        scalars = all(isinstance(label, str | int | float) for label in self.classes)
        if isinstance(classes, str) or not scalars or not 0 < len(self.classes) == len(set(self.classes)):
            raise CatalogError(f"Classifier has classes={classes!r}; list a different option for each column")

    @cached_property
    def fingerprint(self) -> str:
        weights = Fingerprints(filter(inspect.isfunction, [self.features]))
        digest = weights.of("Classifier", getattr(self.model, "fingerprint", self.model), self.features)
        if hidden := sorted(what for what in weights.unseen if "the state of" in what):
            raise CatalogError(f"{hidden[0]} cannot be read; give the model a `fingerprint` that changes when it does")
        return fingerprint_of("classifier", digest, self.classes)

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        if not rows:
            return []
        given = self.features(rows) if self.features else _features(task, rows)
        shares = np.asarray(self.model.predict_proba(given), float)
        if shares.shape != (len(rows), len(self.classes)):
            raise CatalogError(
                f"predict_proba gave the shape {shares.shape} for {len(rows)} rows and {len(self.classes)} classes; "
                "give Classifier one class for each column"
            )
        # Looked up by equality, so that a model's 0 and 1 answer a yes/no question.
        options = {option: option for option in task.options or self.classes}
        return [_choose(dict(zip(self.classes, row, strict=True)), options) for row in shares.tolist()]


def _features(task: Task, rows: Sequence[Row]) -> list[Any]:
    blank = {"text": "", "number": math.nan, "category": None}
    table = [
        [blank[kind] if row.get(name) is None else row[name] for name, kind in task.inputs.items()] for row in rows
    ]
    return [text for (text,) in table] if list(task.inputs.values()) == ["text"] else table


def _choose(shares: dict[Any, float], options: dict[Any, Any]) -> Proposal:
    if not all(map(math.isfinite, shares.values())):
        return Proposal(failure=Objection("unreadable", "the model's probabilities are not all finite"))
    if (best := max(shares, key=shares.__getitem__)) not in options:
        return Proposal(failure=Objection("no such option", f"the model's class {show(best)} is not an option"))
    return Proposal.best_of({options[label]: share for label, share in shares.items() if label in options})
