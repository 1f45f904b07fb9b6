"""A bank's inbox: which team should get this message? At most 5% of those routed alone may be wrong."""

from pydantic import BaseModel

from vouchline import App


class Message(BaseModel):
    id: str
    text: str


app = App("triage", Message)
team = app.question("team", str).learn(reads=["text"], max_error=0.05)


@team.require(otherwise="legal")
def no_lawyer(text: str) -> bool:
    return not any(word in text.lower() for word in ("lawyer", "solicitor", "ombudsman"))
