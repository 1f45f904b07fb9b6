"""`topics`: what an administrator must create for an app."""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.output import print_lines
from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.streams.kafka.topics import DEFAULT_PARTITIONS, SETTINGS, names_of, partitions_of
from vouchline.streams.roles.needed_topics import topics_to_provide


def topics(arguments: Namespace) -> int:
    app, partitions = load_app(arguments.app), arguments.partitions or DEFAULT_PARTITIONS
    needed = topics_to_provide(compiled(app).plan, arguments.without)
    print_lines(
        f"--topic {name} --partitions {partitions_of(short, partitions)} "
        + " ".join(f"--config {setting}={value}" for setting, value in SETTINGS[short].items())
        for short, name in names_of(compiled(app)).items()
        if name != compiled(app).events_topic and short in needed
    )
    return OK
