"""A bank's inbox: which team should get this message? At most 5% of those routed alone may be wrong."""

from datetime import timedelta

from pydantic import BaseModel

from vouchline import App


class Message(BaseModel):
    id: str
    text: str


app = App("triage", Message, window=timedelta(seconds=1))  # as short as the demo; a real inbox takes minutes
team = app.question("team", str).learn(reads=["text"], max_error=0.05, audit=0.3)


@team.require(otherwise="legal")
def no_lawyer(text: str) -> bool:
    return not any(word in text.lower() for word in ("lawyer", "solicitor", "ombudsman"))
