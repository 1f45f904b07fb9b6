"""`tail`, `dead` and `redrive`: looking at an app's topics, and acting on its dead letters."""

import logging
from argparse import Namespace
from base64 import b64decode

from vouchline.commands import FOUND, OK
from vouchline.commands.cli.loading import open_app
from vouchline.commands.cli.output import print_json
from vouchline.processors.app.app import compiled
from vouchline.schemas.errors import VouchlineError
from vouchline.schemas.values import clip
from vouchline.streams.admin import dead_letters
from vouchline.streams.kafka.topics import names_of, prepare

log = logging.getLogger("vouchline")


def dead(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    for letter in dead_letters.dead_letters(reader, names_of(compiled(app))["dead"]):
        print_json(letter | {"text": clip(b64decode(letter["value"] or "").decode(errors="replace"))})
    return OK


def redrive(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    listed = {letter["letter"]: letter for letter in dead_letters.dead_letters(reader, names_of(compiled(app))["dead"])}
    if unknown := [name for name in arguments.letters if name not in listed]:
        raise VouchlineError(f"there is no dead letter {unknown[0]}; `vouchline dead` lists them")
    chosen = [listed[name] for name in dict.fromkeys(arguments.letters or listed)]
    sent = dead_letters.redrive(reader, prepare(reader, compiled(app)), app.name, chosen)
    log.info("re-drove %d of %d", sent, len(chosen))
    return OK if sent == len(chosen) else FOUND
