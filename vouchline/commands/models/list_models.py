"""`models list`: show the default ONNX models and an app's, and whether each is on disk."""

from argparse import Namespace

from vouchline.commands import OK
from vouchline.commands.cli.output import print_json, print_lines
from vouchline.processors.app.loading import load_app
from vouchline.processors.app.model_inventory import by_source, default_uses, uses_of
from vouchline.sinks.render.tables import table


def list_models(arguments: Namespace) -> int:
    """Print each model once, with all that use it. Nothing is downloaded."""
    app_uses = uses_of(load_app(arguments.app)) if arguments.app else []
    rows = []
    for source, uses in by_source([*default_uses(), *app_uses]).items():
        used_by = list(dict.fromkeys(use.used_by for use in uses))
        on_disk = uses[0].network.on_disk
        if arguments.json:
            print_json({"model": source, "on_disk": on_disk, "used_by": used_by})
        else:
            rows.append([source, "on disk" if on_disk else "missing", ", ".join(used_by)])
    print_lines(table([], rows))
    return OK
