"""`models export`: turn a checkpoint into ONNX."""

from argparse import Namespace
from importlib import import_module
from pathlib import Path
from typing import Any

from vouchline.commands import OK
from vouchline.commands.cli.output import print_lines
from vouchline.schemas.errors import VouchlineError


def export(arguments: Namespace) -> int:
    require_empty(arguments.folder)
    exporting = import_training("onnx_export")
    print_exported(
        exporting.export(*exporting.load(arguments.source, arguments.kind), arguments.folder), arguments.folder
    )
    return OK


def print_exported(difference: float, folder: Path) -> None:
    print_lines([f"The model is in {folder}; its output is within {difference:.1g} of torch's"])


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise VouchlineError(f"{folder} is not empty; name a new folder, as workers may be using that one")


def import_training(module: str) -> Any:
    try:
        return import_module(f"vouchline.processors.training.{module}")
    except ImportError as error:
        raise VouchlineError(f"this needs the extra train ({error}): pip install 'vouchline[train]'") from error
