"""`topics`: list the topics that an administrator must create for an app."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from vouchline.commands import OK
from vouchline.commands.cli.output import print_lines
from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.streams.admin import resolutions
from vouchline.streams.kafka.desk_topic import desk_of
from vouchline.streams.kafka.emit_topics import emit_topics
from vouchline.streams.kafka.topic_limits import on_confluent_cloud, on_msk_serverless
from vouchline.streams.kafka.topics import DEFAULT_PARTITIONS, DESK, configuration_of, names_of, partitions_of
from vouchline.streams.roles.needed_topics import topics_to_provide

_WITHIN_LIMITS = {"confluent-cloud": on_confluent_cloud, "msk-serverless": on_msk_serverless}


def topics(arguments: Namespace) -> int:
    """Print one line of options for `kafka-topics.sh --create` per topic. A user's own topic of events is left out."""
    app = compiled(load_app(arguments.app))
    needed = topics_to_provide(app.plan, arguments.without)
    fit = _WITHIN_LIMITS.get(arguments.service, dict)
    for short_name, name in names_of(app).items():
        if short_name in needed and name != app.events_topic:
            partitions = partitions_of(short_name, arguments.partitions or DEFAULT_PARTITIONS)
            print_lines([_options(name, partitions, fit(configuration_of(short_name)))])
    print_lines([_options(resolutions.topic_of(app.name), 1, fit(resolutions.CONFIGURATION))])
    print_lines([_options(desk_of(app.name), 1, fit(configuration_of(DESK)))])
    for name, configuration in emit_topics(app.plan).items():
        print_lines([_options(name, arguments.partitions or DEFAULT_PARTITIONS, fit(configuration))])
    return OK


def _options(name: str, partitions: int, configuration: Mapping[str, Any]) -> str:
    settings = " ".join(f"--config {setting}={value}" for setting, value in configuration.items())
    return f"--topic {name} --partitions {partitions} {settings}"
