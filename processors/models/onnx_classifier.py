"""Makes a decider of a classifier that was trained elsewhere, and exported to ONNX."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from vouchline.processors.models.classifier import most_probable
from vouchline.processors.models.hub import Floats
from vouchline.processors.models.onnx_graph import OnnxGraph, ScoreKind
from vouchline.processors.models.onnx_inputs import Columns, Feed, Unfeedable, by_input, feeds_for
from vouchline.processors.protocols.decider import Objection, Proposal, Row, State, Task, fingerprint_of
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.values import plain

_SCORE_TYPES = ("tensor(float", "tensor(double", "seq(map(")
_TOLERANCE = 0.005  # probabilities in half precision may miss a sum of 1 by so much


class _Loaded(NamedTuple):
    """The model, with all that is settled whatever the question."""

    session: Any
    """An `onnxruntime.InferenceSession`."""
    digests: list[str]
    columns: dict[str, list[str]]
    output: str
    scores: ScoreKind
    classes: list[Any]
    labels: list[Any]
    """The classes as the file names them, if it does."""


class OnnxClassifier:
    """A decider that runs your own classifier from an ONNX file. It needs the extra `vouchline[onnx]`.

    The file and its external data are read once, on first use, and are part of the fingerprint. So a promise must be
    fitted again for another file. Whatever the file leaves open must be given: nothing is guessed.

    Args:
        file: Its path, relative to the Python file that makes this decider.
        columns: For a model that takes one matrix, the fields and facts in the order that it was trained on. For
            several inputs, a dict of a name or a list for each. An input that has the name of one needs no entry.
        classes: The option that each column of the scores stands for. By default, the labels in the file. For a
            single score, the two options that a low and a high one stand for.
        scores: Whether the model gives "probabilities" or "logits", if its graph does not show that.
        output: The name of the output that has the scores, if several could.

    Raises:
        CatalogError: An argument is not valid. On first use: the file cannot be run, or leaves something open.
    """

    trains = False
    """`fit` only calibrates it."""

    def __init__(
        self,
        file: str | os.PathLike[str],
        *,
        columns: Columns | None = None,
        classes: Iterable[Any] | None = None,
        scores: ScoreKind | None = None,
        output: str | None = None,
    ) -> None:
        if not isinstance(file, str | os.PathLike):
            raise CatalogError(f"OnnxClassifier was given a {type(file).__name__}; give the path of an ONNX file")
        if scores not in (None, "probabilities", "logits"):
            raise CatalogError(f'OnnxClassifier has scores={scores!r}; give "probabilities" or "logits"')
        maker = Path(sys._getframe(1).f_globals.get("__file__") or "notebook")
        self._path = (maker.parent / file).absolute()
        self._columns = _checked_columns(columns)
        self._classes = None if classes is None else _checked_classes(classes)
        self._scores = scores
        self._output = output

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the file, its external data, and how they are read. The path is no part of it."""
        model = self._loaded
        return fingerprint_of(
            "onnx", model.digests, sorted(model.columns.items()), model.output, model.scores, model.classes
        )

    def train(self, task: Task, rows: Sequence[Row], answers: Sequence[Any]) -> State:
        """Learn nothing, but have `fit` stop at once if the model does not suit the question."""
        self._feeds(task)
        return {}

    def restore(self, task: Task, state: State) -> Self:
        """Return this decider, which has no trained state."""
        return self

    def propose(self, task: Task, rows: Sequence[Row]) -> list[Proposal]:
        """Propose the most probable class for each row. Rows are run singly, so none can affect another.

        Returns:
            One proposal per row, with the probabilities as its scores. It has a `failure` if the model cannot take the
            row, its scores are not what they should be, or the most probable class is not an option.

        Raises:
            CatalogError: The model does not suit the question.
        """
        feeds = self._feeds(task)
        # Looked up by equality, so that a model's 0 and 1 answer a yes/no question.
        options = {option: option for option in task.options or self._loaded.classes}
        return [self._proposal(feeds, row, options) for row in rows]

    def _feeds(self, task: Task) -> list[Feed]:
        model, name = self._loaded, self._path.name
        if task.options and not any(label in task.options for label in model.classes):
            raise CatalogError(
                f"{name} has the classes {model.classes}, and none is an option of {task.question}; "
                "give classes=, with the option that each stands for"
            )
        return feeds_for(task, model.session.get_inputs(), model.columns, name)

    def _proposal(self, feeds: Sequence[Feed], row: Row, options: dict[Any, Any]) -> Proposal:
        model = self._loaded
        try:
            (result,) = model.session.run([model.output], {feed.name: feed.tensor(row) for feed in feeds})
        except Unfeedable as error:
            return Proposal(failure=Objection("declined", str(error)))
        except Exception as error:  # onnxruntime's errors have no base of their own
            return Proposal(failure=Objection("declined", f"the model cannot take this case: {error}"))
        if isinstance(result, list):  # from a ZipMap
            result = [[scores[label] for label in model.labels] for scores in result]
        scores = np.array(result, float).reshape(max(feed.rows for feed in feeds), -1)[0]
        _require_width(len(scores), model.classes, self._path.name)
        probabilities = _probabilities(scores, model.scores)
        if probabilities.min() < -_TOLERANCE or abs(probabilities.sum() - 1) > _TOLERANCE:
            problem = f"the output {model.output} does not hold probabilities that add up to 1"
            return Proposal(failure=Objection("unreadable", f'{problem}; if it holds logits, give scores="logits"'))
        return most_probable(dict(zip(model.classes, probabilities.clip(0, 1).tolist(), strict=True)), options)

    @cached_property
    def _loaded(self) -> _Loaded:
        graph, name = OnnxGraph(self._path), self._path.name
        session = _session(graph, name)
        output = _scores_output(session.get_outputs(), self._output, name)
        labels = graph.labels(output.name)
        classes = _settled_classes(self._classes, labels, name)
        if len(output.shape) == 2 and isinstance(output.shape[1], int):
            _require_width(output.shape[1], classes, name)
        scores = _settled_scores(self._scores, graph, output.name, name)
        columns = by_input(self._columns, session.get_inputs(), name)
        return _Loaded(session, graph.digests, columns, output.name, scores, classes, labels or [])


def _checked_columns(columns: Columns | None) -> Columns | None:
    def names(given: Any) -> list[str]:
        has_order = isinstance(given, Iterable) and not isinstance(given, set | frozenset)
        listed = list(given) if has_order and not isinstance(given, str) else [given]
        if not listed or not all(isinstance(name, str) for name in listed):
            raise CatalogError(f"OnnxClassifier has columns={columns!r}; list the names of fields or facts, in order")
        return listed

    if isinstance(columns, Mapping):
        return {name: names(given) for name, given in columns.items()}
    return None if columns is None else names(columns)


def _checked_classes(classes: Iterable[Any]) -> list[Any]:
    has_order = isinstance(classes, Iterable) and not isinstance(classes, str | set | frozenset | Mapping)
    listed = [plain(label) for label in classes] if has_order else []
    if not all(isinstance(label, str | int | float) for label in listed) or not 1 < len(listed) == len(set(listed)):
        raise CatalogError(f"OnnxClassifier has classes={classes!r}; list two or more different options, in order")
    return listed


def _session(graph: OnnxGraph, name: str) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # more cores are used by running more workers
    options.log_severity_level = 4  # its errors are raised too
    try:
        return onnxruntime.InferenceSession(graph.content, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise CatalogError(f"onnxruntime cannot load {name}: {error}") from None


def _scores_output(outputs: Sequence[Any], wanted: str | None, name: str) -> Any:
    """The output with a score for each class."""
    scoring = [output for output in outputs if output.type.startswith(_SCORE_TYPES)]
    if not scoring:
        raise CatalogError(f"{name} gives no scores; export it with its probabilities")
    chosen = [output for output in scoring if wanted in (None, output.name)]
    if len(chosen) != 1:
        names = ", ".join(output.name for output in scoring)
        raise CatalogError(f"the outputs of {name} that could hold the scores are {names}; name one in output=")
    return chosen[0]


def _settled_classes(given: list[Any] | None, labels: list[Any] | None, name: str) -> list[Any]:
    if given is None:
        if labels is None:
            raise CatalogError(
                f"{name} does not name its classes; give classes=, with the option for each column of its scores, or "
                "those for a low and a high score, such as [False, True]"
            )
        return labels
    is_reordered = labels is not None and given != labels and set(map(repr, given)) == set(map(repr, labels))
    if labels is not None and (is_reordered or len(given) != len(labels)):
        raise CatalogError(f"{name} has the classes {labels}, and classes= is {given}; follow the file's order")
    return given


def _settled_scores(given: ScoreKind | None, graph: OnnxGraph, output: str, name: str) -> ScoreKind:
    certain = graph.ends_in(output)
    if given and certain and given != certain:
        raise CatalogError(f"the last operator of {name} gives {certain}, and not {given}; leave out scores=")
    if kind := given or certain or graph.declares(output):
        return kind
    raise CatalogError(
        f'{name} does not say what its output {output} holds; give scores="logits" or scores="probabilities"'
    )


def _require_width(width: int, classes: Sequence[Any], name: str) -> None:
    if width != len(classes) and (width, len(classes)) != (1, 2):
        raise CatalogError(f"{name} gives {width} scores for {len(classes)} classes; give classes= one option for each")


def _probabilities(scores: Floats, kind: ScoreKind) -> Floats:
    """One for each class. A single score is that of the second of two."""
    if kind == "probabilities":
        return np.array([1 - scores[0], scores[0]]) if len(scores) == 1 else scores
    logits = np.array([0, scores[0]]) if len(scores) == 1 else scores
    with np.errstate(invalid="ignore"):
        odds = np.exp(logits - logits.max())
    probabilities: Floats = odds / odds.sum()
    return probabilities
