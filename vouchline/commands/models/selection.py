"""Choose the models that `models pull` and `models check` work on."""

import logging
from argparse import Namespace

from vouchline.processors.app.loading import load_app
from vouchline.processors.app.model_inventory import ModelUse, by_source, default_uses, uses_of
from vouchline.processors.models.hub import Network

log = logging.getLogger("vouchline")


def chosen_models(arguments: Namespace) -> dict[str, list[ModelUse]]:
    """The app's models and those that --model names, by source. With neither, the default models."""
    if not (arguments.app or arguments.model):
        return by_source(default_uses())
    uses = uses_of(load_app(arguments.app)) if arguments.app else []
    uses += [ModelUse(used_by="", holder=None, network=Network(source)) for source in arguments.model]
    if not uses:
        log.info("%s uses no ONNX model", arguments.app)
    return by_source(uses)
