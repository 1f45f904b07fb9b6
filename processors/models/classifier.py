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
    """A decider that wraps a model you have already fitted, such as a scikit-learn pipeline.

    The model must not change once it is in use. Its fingerprint is taken once, from its own `fingerprint`
    attribute if it has one, and otherwise from its whole state.

    Args:
        model: Any object with a `predict_proba` method.
        classes: The option that each column of `predict_proba` stands for. Defaults to `model.classes_`.
        features: A function that turns a list of rows into the model's input. By default the model gets one list
            of values per row, or one string per row if the question reads a single text. A missing text is "",
            a missing number is NaN, and a missing category is None.

    Raises:
        CatalogError: The model has no `predict_proba`, `features` is not callable, or the classes are unknown,
            repeated or not scalars.
    """

    def __init__(
        self, model: Any, classes: Iterable[Any] | None = None, features: Callable[[Sequence[Row]], Any] | None = None
    ) -> None:
        name = type(model).__name__
        if not callable(getattr(model, "predict_proba", None)):
            raise CatalogError(f"a {name} has no predict_proba; give Classifier a model that has")
        if classes is None:
            classes = getattr(model, "classes_", None)
        if classes is None:
            raise CatalogError(f"the {name} has no classes_; fit it first, or give Classifier classes=[...]")
        if features is not None and not callable(features):
            raise CatalogError(f"Classifier has features={features!r}; give a function from rows to the model's input")
        self.model = model
        self.classes = [plain(label) for label in classes]
        self.features = features
        scalars = all(isinstance(label, str | int | float) for label in self.classes)
        if isinstance(classes, str) or not scalars or not 0 < len(self.classes) == len(set(self.classes)):
            raise CatalogError(f"Classifier has classes={classes!r}; list a different option for each column")

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the model, the `features` function and the classes.

        Raises:
            CatalogError: Part of the model's state cannot be read, and the model has no `fingerprint` of its own.
        """
        hasher = Fingerprints(filter(inspect.isfunction, [self.features]))
        digest = hasher.of("Classifier", getattr(self.model, "fingerprint", self.model), self.features)
        if hidden := sorted(what for what in hasher.unseen if "the state of" in what):
            raise CatalogError(f"{hidden[0]} cannot be read; give the model a `fingerprint` that changes when it does")
        return fingerprint_of("classifier", digest, self.classes)

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Propose the most probable class for each row.

        Returns:
            One proposal per row, with the probabilities as its scores. It has a `failure` if a probability is not
            finite, or the most probable class is not one of the question's options.

        Raises:
            CatalogError: `predict_proba` did not return one row per input row and one column per class.
        """
        if not rows:
            return []
        model_input = self.features(rows) if self.features else _default_features(task, rows)
        probabilities = np.asarray(self.model.predict_proba(model_input), float)
        if probabilities.shape != (len(rows), len(self.classes)):
            raise CatalogError(
                f"predict_proba gave the shape {probabilities.shape} for {len(rows)} rows and {len(self.classes)} "
                "classes; give Classifier one class for each column"
            )
        # Looked up by equality, so that a model's 0 and 1 answer a yes/no question.
        options = {option: option for option in task.options or self.classes}
        return [most_probable(dict(zip(self.classes, row, strict=True)), options) for row in probabilities.tolist()]


def _default_features(task: Task, rows: Sequence[Row]) -> list[Any]:
    """One list of values per row, or one string per row if the only input is a text."""
    blank = {"text": "", "number": math.nan, "category": None}
    table = [
        [blank[kind] if row.get(name) is None else row[name] for name, kind in task.inputs.items()] for row in rows
    ]
    return [text for (text,) in table] if list(task.inputs.values()) == ["text"] else table


def most_probable(probabilities: dict[Any, float], options: dict[Any, Any]) -> Proposal:
    """Propose the most probable class. `options` maps the model's classes to the question's options."""
    if not all(map(math.isfinite, probabilities.values())):
        return Proposal(failure=Objection("unreadable", "the model's probabilities are not all finite"))
    best = max(probabilities, key=probabilities.__getitem__)
    if best not in options:
        return Proposal(failure=Objection("no such option", f"the model's class {show(best)} is not an option"))
    return Proposal.best_of({options[label]: chance for label, chance in probabilities.items() if label in options})
