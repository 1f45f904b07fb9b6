"""An app that shows what it read."""

from pydantic import create_model

from vouchline import App


def reader(hint, default=..., **options):
    """An app over events with an `amount` of this type. It answers with the amount's repr."""
    app = App("seen", create_model("Event", amount=(hint, default)), **options)

    @app.question("seen", str).rule
    def echo(amount) -> str:
        return repr(amount)

    return app


def seen(app, event):
    """What the rule was given. Replay must give it the same."""
    decision = app.decide(event)
    assert app.replay(decision.trace).ok
    return decision["seen"].value
