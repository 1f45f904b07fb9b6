"""`send` and `ask`: the commands that read a file of events."""

import logging
from argparse import Namespace

from vouchline.commands import BAD_INPUT, OK
from vouchline.commands.cli.rows import GoodRows
from vouchline.processors.app.loading import load_app
from vouchline.schemas.records import Label
from vouchline.streams.client.client import Client

log = logging.getLogger("vouchline")


def send(arguments: Namespace) -> int:
    app = load_app(arguments.app)
    client = Client(app, arguments.bootstrap, kafka_config=arguments.kafka_config, registry=arguments.registry)
    model, keyed = (Label, client._keyed_label) if arguments.topic == "labels" else (app.model, client._keyed_event)
    good = GoodRows(arguments.file, model, keyed, app)
    sent = client._produce(arguments.topic, good)
    log.info("sent %s to %s%s", sent, client._topics[arguments.topic], f"; refused {good.refused}" * bool(good.refused))
    return BAD_INPUT if good.refused else OK
