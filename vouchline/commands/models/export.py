"""`models export`: turn a safetensors checkpoint into an ONNX model that workers can run."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from vouchline.commands import OK
from vouchline.commands.cli.output import print_lines
from vouchline.commands.models.pull import copy_files
from vouchline.processors.models.hub import Network
from vouchline.processors.models.tuning_record import TuningRecord
from vouchline.schemas.errors import VouchlineError
from vouchline.terminal.progress import progress

if TYPE_CHECKING:
    from vouchline.processors.training.onnx_export import TorchCheckpoint


def export(arguments: Namespace) -> int:
    """Export the checkpoint to a new folder."""
    require_empty(arguments.folder)
    with needing_train_extra(), progress("Loading the checkpoint"):
        from vouchline.processors.training.onnx_export import load_checkpoint

        checkpoint = load_checkpoint(arguments.source, arguments.kind)
    export_and_report(checkpoint, arguments.folder)
    if checkpoint.kind == "encoder":
        copy_files(Network(arguments.source).encoder_configuration(), arguments.folder)
    return OK


def export_and_report(checkpoint: "TorchCheckpoint", folder: Path) -> None:
    """Export a loaded checkpoint, and print how far the graph's output is from torch's."""
    from vouchline.processors.training.onnx_export import export_checkpoint

    with progress("Exporting to ONNX"):
        difference = export_checkpoint(checkpoint, folder)
    print_lines([f"The model is in {folder}; its output is within {difference:.1g} of torch's"])


def save_and_export(tuned: "TorchCheckpoint", record: TuningRecord, folder: Path) -> None:
    """Write a tuned model both as a checkpoint and as ONNX, each with the record of the rows that it has seen."""
    from vouchline.processors.training.onnx_export import add_to_record

    add_to_record(tuned, record)
    tuned.model.save_pretrained(folder)  # before the export, so that its failure does not lose the tuning
    tuned.tokenizer.save(str(folder / "tokenizer.json"))
    export_and_report(tuned, folder)


def require_empty(folder: Path) -> None:
    """Raise unless `folder` is absent or an empty folder."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VouchlineError(f"{folder} is not empty; name a new folder, as workers may be using that one")


@contextmanager
def needing_train_extra() -> Iterator[None]:
    """Turn a failed import into advice on what to install."""
    try:
        yield
    except ImportError as error:
        raise VouchlineError(f"this needs the extra train ({error}): pip install 'vouchline[train]'") from error
