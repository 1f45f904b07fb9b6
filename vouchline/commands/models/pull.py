"""`models pull`: fetch ONNX models."""

import logging
import shutil
from argparse import Namespace
from pathlib import Path

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.output import print_lines
from vouchline.processors.app.model_inventory import Use, by_source, defaults, named
from vouchline.processors.models.hub import MODEL_DIR
from vouchline.schemas.errors import VouchlineError

log = logging.getLogger("vouchline")


def pull(arguments: Namespace) -> int:
    status = OK
    for source, (use, *_) in chosen_models(arguments).items():
        try:
            files = use.network.pull()
        except VouchlineError as error:
            print_lines([f"FAILED: {error}"])
            status = FOUND
            continue
        if arguments.into and Path(source).is_dir():
            print_lines([f"{source} is a folder that the app names, so copy it with the app"])
        else:
            place = _copy(files, arguments.into / source) if arguments.into else files[1].parent
            print_lines([f"{source} is in {place}"])
    if arguments.into:
        log.info("set %s to that folder wherever the app runs", MODEL_DIR)
    return status


def _copy(files: list[Path], folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:  # whole or not at all, as a worker may be reading there
        shutil.copyfile(file, folder / ".draft").replace(folder / file.name)
    return folder


def chosen_models(arguments: Namespace) -> dict[str, list[Use]]:
    uses = named(arguments.app, arguments.model) if arguments.app or arguments.model else defaults()
    if not uses:
        log.info("%s uses no ONNX model", arguments.app)
    return by_source(uses)
