"""`models tune`: fine-tune a span model, or a question's model, on an app's labelled texts, and export it."""

import logging
from argparse import Namespace
from pathlib import Path
from random import Random
from typing import NamedTuple

from vouchline.commands import OK
from vouchline.commands.cli.local_tables import local_tables
from vouchline.commands.cli.output import print_lines
from vouchline.commands.cli.rows import ValidRows, file_options
from vouchline.commands.models.export import needing_train_extra, require_empty, save_and_export
from vouchline.commands.models.tune_question import tune_question
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.app.loading import load_app
from vouchline.processors.catalog.plan import Plan
from vouchline.processors.documents.targets import targets
from vouchline.processors.documents.token_windows import Windows
from vouchline.processors.engine.live_context import LiveContext
from vouchline.processors.execution.executor import evaluate
from vouchline.processors.learning.registry import ModelRegistry
from vouchline.processors.models.tuning_record import TuningRecord
from vouchline.processors.protocols.extractor import Marked
from vouchline.processors.quoting.extracted_fact import CONTEXT
from vouchline.processors.quoting.extractor_chain import Chain, marked_text
from vouchline.processors.state.store import MemoryStore
from vouchline.processors.training.examples import Example, ExampleReader
from vouchline.processors.training.question_tuning import tunable_decider
from vouchline.processors.training.tuned_rows import marks
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.files import FileOptions
from vouchline.terminal.progress import progress

log = logging.getLogger("vouchline")


class _LabelledText(NamedTuple):
    question: str
    """What the model is asked of the text."""
    marked: Marked
    """The text, with the places of its answer."""
    digests: set[int]
    """By which `fit` knows the text again."""


def tune(arguments: Namespace) -> int:
    """Tune the base model, and write it to a new folder both as a checkpoint and as ONNX."""
    require_empty(arguments.folder)
    app = load_app(arguments.app)
    plan = compiled(app).plan
    if arguments.question is None and _extractor_chains(plan):
        return _tune_spans(app, arguments)
    deciders = {one.name: decider for one in plan.learned if (decider := tunable_decider(one))}
    if not deciders:
        raise VouchlineError(
            f"{app.name} has no question that reads text with a Head or a CrossEncoder; "
            "for spans, declare one with extract() or learn a Quote, and give no --question"
        )
    name = arguments.question or (next(iter(deciders)) if len(deciders) == 1 else None)
    if name not in deciders:
        raise VouchlineError(f"name the question to tune with --question: {' or '.join(deciders)}")
    return tune_question(app, plan.by_name[name], deciders[name], arguments)


def _tune_spans(app: App, arguments: Namespace) -> int:
    folder: Path = arguments.folder
    if arguments.reserve is not None:
        raise VouchlineError("a span model is tuned on every row; --reserve goes with --question")
    with local_tables(app, arguments, warn=False):
        texts = _read_labelled_texts(app, arguments.file, file_options(arguments))
    with needing_train_extra(), progress("Loading the checkpoint"):
        from vouchline.processors.training import span_tuning
        from vouchline.processors.training.torch_training import Settings

        base = span_tuning.load_base(arguments.base, arguments.seed)
    windows = Windows(base.tokenizer)
    random = Random(arguments.seed)
    training = [target for text in texts for target in targets(windows, text.question, text.marked, random)]
    tuned = span_tuning.tune(base, training, Settings(arguments.epochs, arguments.rate, arguments.lora, arguments.seed))
    save_and_export(tuned, TuningRecord(trained=frozenset().union(*(text.digests for text in texts))), folder)
    print_lines([f"Use it as SpanModel({str(folder)!r}), and calibrate a promise on other texts than these"])
    return OK


def _read_labelled_texts(app: App, file: str, options: FileOptions) -> list[_LabelledText]:
    """The texts in the file that can teach any of the app's spans. Raises if a row is bad, or none quotes its text."""
    plan = compiled(app).plan
    chains = _extractor_chains(plan)
    examples = _read_examples(app, file, options)
    context = LiveContext(ModelRegistry(plan, compiled(app).manifest), MemoryStore())
    for example in examples:
        example.case.facts[CONTEXT] = context
    texts: list[_LabelledText] = []
    for name, chain in chains.items():
        evaluate(plan, (chain.source,), [example.case for example in examples])
        texts += _texts_for(plan, name, chain, examples)
    if not any(text.marked.spans for text in texts):
        raise VouchlineError(f"no row of {file} quotes its text in a column named {' or '.join(chains)}")
    return texts


def _extractor_chains(plan: Plan) -> dict[str, Chain]:
    """The chain of extractors of each extracted fact, and of each question that is answered with a quote."""
    chains = {name: extraction.chain for name, extraction in plan.extractions.items()}
    for question in plan.learned:
        if isinstance(question.learning.using, Chain):
            chains[question.name] = question.learning.using
    return chains


def _read_examples(app: App, file: str, options: FileOptions) -> list[Example]:
    """Read rows that may have a column for any extracted fact, even one whose extractors `fit` does not train."""
    reader = ExampleReader(compiled(app), runtime(app).tables, every_extraction=True)
    rows = ValidRows(file, reader.columns, reader.read, app, options)
    examples = list(rows)
    if rows.refused:
        raise VouchlineError(f"nothing was tuned, as {rows.refused} of the rows could not be read")
    return examples


def _texts_for(plan: Plan, name: str, chain: Chain, examples: list[Example]) -> list[_LabelledText]:
    """The texts for one span. One that is blank, or does not contain its label, is left out."""
    labelled = [example for example in examples if name in example.answers]
    usable = []
    texts = [example.case.facts.get(chain.source) or "" for example in labelled]
    all_marks = marks(plan, [chain.source], [example.case for example in labelled], texts)
    for example, text, digests in zip(labelled, texts, all_marks, strict=True):
        if text.strip():
            marked = marked_text(text, example.answers[name])
            if marked.spans or not marked.answers:  # a text with no answer teaches "not stated"
                usable.append(_LabelledText(chain.wanted.about, marked, digests))
    log.info("%s: %s texts, and %s left out as they lack their label", name, len(usable), len(labelled) - len(usable))
    return usable
