"""`models list`, `pull` and `check`: having the ONNX models that an app runs on this machine."""

from argparse import Namespace

import numpy as np

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.output import print_lines
from vouchline.commands.models.pull import chosen_models
from vouchline.processors.app.model_inventory import Use
from vouchline.processors.documents.spans import SpanModel
from vouchline.processors.models.encoder import SentenceEncoder
from vouchline.schemas.errors import VouchlineError


def check(arguments: Namespace) -> int:
    faults = []
    for source, uses in chosen_models(arguments).items():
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
