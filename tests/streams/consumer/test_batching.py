import pytest

from tests.apps import values

PAIRS = """
from datetime import timedelta
from pydantic import BaseModel
from vouchline import App

class Pair(BaseModel):
    id: str
    left: str
    right: str
    score: float

app = App(NAME, Pair)
match = app.question("match", bool)
match.limit(True, to=1, per=["left", "right"], worth="score", otherwise=False, wait=timedelta(seconds=4))

@match.rule
def alike(score: float) -> bool:
    return score > 0.5
"""


def pairs(**scores):
    return [{"id": id, "left": id[0], "right": id[1], "score": score} for id, score in scores.items()]


@pytest.mark.soak
def test_gathered_cases_are_matched_jointly_and_the_limit_outlasts_a_crash(deploy):
    app = deploy(PAIRS)
    run = app.run()
    app.produce(*pairs(ax=0.9, ay=0.8, bx=0.8, cz=0.2))
    app.messages("_gate", 4)
    run.worker("pipeline-0").kill()
    assert values(app.read(count=4), "match") == {"ax": False, "ay": True, "bx": True, "cz": False}
    app.produce(*pairs(az=1, dz=0.6))
    assert values(app.read(count=6), "match").items() >= {"az": False, "dz": True}.items()
    assert app.audit() == {"ok": 6}
