"""`models list`, `pull` and `check`: having the ONNX models that an app runs on this machine."""

import logging
import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np

from vouchline.commands import FOUND, OK
from vouchline.commands.opening import print_json, print_lines
from vouchline.commands.uses import Use, by_source, defaults, named
from vouchline.processors.documents.spans import SpanModel
from vouchline.processors.models.encoder import SentenceEncoder
from vouchline.processors.models.hub import MODEL_DIR
from vouchline.schemas.errors import VouchlineError

log = logging.getLogger("vouchline")


def show(arguments: Namespace) -> int:
    for source, uses in by_source([*defaults(), *named(arguments.app, [])]).items():
        users, there = list(dict.fromkeys(use.by for use in uses)), uses[0].network.on_disk
        if arguments.json:
            print_json({"model": source, "on_disk": there, "used_by": users})
        else:
            print_lines([f"{source:<40}  {'on disk' if there else 'missing'}  {', '.join(users)}"])
    return OK


def pull(arguments: Namespace) -> int:
    status = OK
    for source, (use, *_) in _chosen(arguments).items():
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


def check(arguments: Namespace) -> int:
    faults = []
    for source, uses in _chosen(arguments).items():
        fault = next(filter(None, map(_fault, uses)), None)
        faults.append(fault)
        print_lines([f"FAILED: {source}: {fault}" if fault else f"Passed: {source}, {uses[0].network.fingerprint}"])
    return FOUND if any(faults) else OK


def _fault(use: Use) -> str | None:
    try:
        if not use.network.on_disk:
            if use.network.folder:
                use.network.pull()  # which says what is missing
            return "it is not on disk; `vouchline models pull` fetches a hub's model"
        if not all(np.isfinite(one).all() for one in use.network.run([("Is it?", "Yes."), ("It runs. " * 100,)])):
            return "it gives numbers that are not finite"
        if isinstance(use.holder, SpanModel):
            use.holder._scores("Is it?", "It runs. " * 200, ())  # a full window, and not its retriever
        elif isinstance(use.holder, SentenceEncoder):
            if len({len(use.holder([text])[0]) for text in ("One.", "One, two, three.")} - {1}) != 1:
                return "it is no encoder, as it gives no vector of one size"
        elif hasattr(use.holder, "warm"):
            use.holder.warm()
    except VouchlineError as error:
        return str(error)
    except Exception as error:  # onnxruntime's have no common root
        return f"it does not run: {error}"
    return None


def _chosen(arguments: Namespace) -> dict[str, list[Use]]:
    uses = named(arguments.app, arguments.model) if arguments.app or arguments.model else defaults()
    if not uses:
        log.info("%s uses no ONNX model", arguments.app)
    return by_source(uses)
