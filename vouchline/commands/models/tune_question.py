"""`models tune` for a question: adapt its encoder or cross-encoder, and say whether that made it better."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.local_tables import local_tables
from vouchline.commands.cli.output import print_lines
from vouchline.commands.cli.rows import file_options
from vouchline.commands.learn.fit import read_examples
from vouchline.commands.models import DEFAULT_RANK, SPAN_BASE
from vouchline.commands.models.export import needing_train_extra, save_and_export
from vouchline.commands.models.pull import copy_files
from vouchline.processors.app.app import App, compiled, runtime
from vouchline.processors.catalog.plan import PlannedQuestion
from vouchline.processors.models.cross_encoder import CrossEncoder, _text
from vouchline.processors.models.encoder import DEFAULT_ENCODER
from vouchline.processors.models.head import Head
from vouchline.processors.models.hub import Network
from vouchline.processors.models.pooling import usage_of
from vouchline.processors.models.tuned import with_model
from vouchline.processors.models.uses import networks_within
from vouchline.processors.training.examples import labelled, prepare
from vouchline.processors.training.question_tuning import Comparison, QuestionTuning
from vouchline.schemas.errors import VouchlineError
from vouchline.terminal.progress import progress

if TYPE_CHECKING:
    from vouchline.processors.training.onnx_export import TorchCheckpoint

_CHECKPOINTS = {DEFAULT_ENCODER: "sentence-transformers/all-MiniLM-L6-v2"}
"""For an ONNX conversion, the model that it was made from."""


def tune_question(app: App, question: PlannedQuestion, decider: Head | CrossEncoder, arguments: Namespace) -> int:
    """Tune the decider's model into a new folder. It exits with 1 if that is no better on held-out rows."""
    folder: Path = arguments.folder
    source = _base_of(decider) if arguments.base is SPAN_BASE else arguments.base
    tuning = _read(app, question, arguments)
    with needing_train_extra(), progress("Loading the checkpoint"):
        from vouchline.processors.training.classifier_tuning import load_base
        from vouchline.processors.training.onnx_export import record_in

        base = load_base(source, "encoder" if isinstance(decider, Head) else "cross-encoder", arguments.seed)
    tuning.leave_out(record_in(base))
    sizes = f"{len(tuning.trained):,} rows to train on, {len(tuning.judged):,} to judge the result"
    print_lines([f"{question.name}: {sizes}, and {len(tuning.reserved):,} reserved for `fit`"])
    with progress("Scoring the model as it is"):
        before = tuning.score(decider)
    tuned = _train(base, source, decider, tuning, arguments)
    if isinstance(decider, Head):
        copy_files(Network(source).encoder_configuration(), folder)
    save_and_export(tuned, tuning.record, folder)
    with progress("Scoring the tuned model"):
        comparison = Comparison(before, tuning.score(with_model(decider, str(folder))))
    if not comparison.is_better:
        print_lines([f"FAILED: {comparison}", "Do not use it; more rows, more --epochs or another --rate may help"])
        return FOUND
    name = type(decider).__name__
    print_lines([str(comparison), f"Put Tuned({name}(...), {str(folder)!r}) in place of the {name}, and fit again"])
    return OK


def _base_of(decider: Head | CrossEncoder) -> str:
    """The checkpoint of the model that the decider runs now."""
    held = next(networks_within(decider), None)
    if held is None:
        raise VouchlineError("this Head has an encoder of your own; name a checkpoint to start from with --base")
    source, folder = held.network.source, held.network.folder
    if Path(source).is_dir() and folder and not any(folder.glob("*.safetensors")):
        raise VouchlineError(f"{source} has no safetensors weights; name the model that it was made from with --base")
    return _CHECKPOINTS.get(source, source)


def _read(app: App, question: PlannedQuestion, arguments: Namespace) -> QuestionTuning:
    """The file's examples of the question, read as `fit` reads them."""
    pipeline = compiled(app).pipeline
    with local_tables(app, arguments, warn=False):
        examples = read_examples(app, (None, arguments.file, None, None), file_options(arguments), "tuned").training
    prepare(pipeline, examples, runtime(app).models)
    return QuestionTuning(pipeline.plan, question, labelled(question, examples), arguments.reserve)


def _train(
    base: "TorchCheckpoint", source: str, decider: Head | CrossEncoder, tuning: QuestionTuning, arguments: Namespace
) -> "TorchCheckpoint":
    from vouchline.processors.training import classifier_tuning
    from vouchline.processors.training.torch_training import Settings

    settings = Settings(arguments.epochs, arguments.rate, arguments.lora or DEFAULT_RANK, arguments.seed)
    task = tuning.task
    options = [task.options.index(answer) for answer in tuning.answers(tuning.trained)]
    rows = list(zip(tuning.rows(tuning.trained), options, strict=True))
    if isinstance(decider, CrossEncoder):
        pairs = [classifier_tuning.PairExample(_text(task, row), option) for row, option in rows]
        return classifier_tuning.tune_cross_encoder(base, decider._hypotheses(task), pairs, settings)  # noqa: SLF001
    texts = [
        classifier_tuning.EncoderExample([row[name] or "" for name in tuning.prose], option) for row, option in rows
    ]
    return classifier_tuning.tune_encoder(base, usage_of(Network(source)), texts, settings)
