"""`themes`: list the themes of an app's open reviews."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from vouchline.commands import OK
from vouchline.commands.cli.loading import open_reader
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.app import compiled
from vouchline.processors.app.loading import load_app
from vouchline.processors.cases.themes import Theme
from vouchline.processors.catalog.plan import Plan
from vouchline.schemas.values import clip, show
from vouchline.sinks.render.tables import table
from vouchline.sinks.render.terminal import counted
from vouchline.streams.client.themes import open_themes
from vouchline.streams.kafka.topics import names_of


def themes(arguments: Namespace) -> int:
    """Sensitive values are masked."""
    app = compiled(load_app(arguments.app))
    found = open_themes(app, open_reader(arguments), names_of(app)["reviews"], masked=True)
    if arguments.json:
        for theme in found[: arguments.count]:
            print_json(asdict(theme))
    elif found:
        print_lines(_describe(app.plan, found, arguments.count))
    else:
        print_lines(["No open review is in a theme. Only inputs that a model finds unfamiliar join one."])
    return OK


def _describe(plan: Plan, found: list[Theme], count: int) -> Iterator[str]:
    rows = [
        [one.id, one.question, f"{one.size:,}", f"{one.untaught:,}", one.event_id, _gist(plan, one)]
        for one in found[:count]
    ]
    yield from table(["theme", "question", ">waiting", ">untaught", "rule on", "which says"], rows)
    reviews = counted(sum(theme.size for theme in found), "open review")
    yield f"{reviews} in {counted(len(found), 'theme')}" + ("; --count lists more." if len(found) > count else ".")


def _gist(plan: Plan, theme: Theme) -> str:
    """The fields of the typical case that the question reads, or else all of them."""
    event = theme.event
    inputs = plan.by_name[theme.question].inputs if theme.question in plan.by_name else {}
    return clip(", ".join(show(event[name]) for name in [name for name in event if name in inputs] or event), 80)
