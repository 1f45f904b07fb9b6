"""`tail`: print a topic."""

from argparse import Namespace
from itertools import islice

from vouchline.commands import OK
from vouchline.commands.cli.loading import open_app
from vouchline.commands.cli.output import print_json
from vouchline.commands.cli.parser import TOPICS
from vouchline.processors.app.app import compiled
from vouchline.schemas.errors import VouchlineError
from vouchline.streams.client.record_decoder import view
from vouchline.streams.kafka.topics import prepare


def tail(arguments: Namespace) -> int:
    app, reader = open_app(arguments)
    short = arguments.topic.removeprefix(f"{app.name}.").lstrip("_")
    if short not in TOPICS:
        raise VouchlineError(f"--topic is one of {', '.join(TOPICS)}")
    names = prepare(reader, compiled(app)).names
    topic = names.get(short) or names[f"_{short}"]
    records = reader.whole(topic) if arguments.no_follow else reader.follow(topic)
    for shown in map(view(compiled(app), short, reader.connection.registry), islice(records, arguments.count)):
        print_json(shown)
    return OK
