"""An app with a parameter and a decision table, in a folder of its own."""

from vouchline.processors.app.loading import load_app

SOURCE = """
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from vouchline import App


class Payment(BaseModel):
    id: str
    eur: Decimal = Field(gt=0)
    tier: Literal["gold", "silver"] = "gold"
    iban: str = ""


app = App(NAME, Payment, sensitive=["iban"])
app.parameter("ceiling", Annotated[Decimal, Field(ge=100)], default=500)
outcome = app.question("outcome", Literal["approve", "review", "decline"])
outcome.decision_table("limits.csv")
"""
TABLE = (
    "\ufeffLimits for cards;;;\r\n"
    "eur;tier;outcome;note\r\n"
    "< 100;-;approve;small ones\r\n"
    "# agreed with risk\r\n"
    '[100..ceiling];gold;approve;"yes; really"\r\n'
    "[100..ceiling];silver;review;\r\n"
    "> ceiling;-;decline;\r\n"
)
AMOUNTS = (50, 80, 150, 450, 600, 700, 900)
"""Of gold customers, with the ids p50 and so on."""


def cards(folder, table=TABLE, more="", file="limits.csv"):
    (folder / file).write_bytes(table.encode() if isinstance(table, str) else table)
    (folder / "cards.py").write_text(SOURCE.replace("NAME", '"cards"').replace("limits.csv", file) + more)
    return load_app(f"{folder}/cards.py")


def ask(served, eur, id=None, **more):
    return served.shop.post("/ask", json={"id": id or f"p{eur}", "eur": eur, **more}).json()


def outcome(served, eur, id, **more):
    return ask(served, eur, id, **more)["answers"]["outcome"]["value"]


def edit(served, cells, question="outcome"):
    """A draft that changes cells, given by the number of their row."""
    (table,) = (one for one in served.ann.get("/settings").json()["tables"] if one["question"] == question)
    numbers = range(table["grid"]["header"] + 1, table["grid"]["header"] + 1 + len(table["grid"]["rows"]))
    return {"digest": table["digest"], "rows": [{"was": number, "cells": cells.get(number, [])} for number in numbers]}


SMALL_ONES_TO_REVIEW = {3: [None, None, "review"]}


def previewed(client, path, draft):
    """The draft, ready to be saved."""
    response = client.post(f"{path}/preview", json=draft)
    assert response.status_code == 200, response.text
    return draft | {"previewed": response.json()["previewed"]}


def groups(preview):
    (diff,) = preview["diffs"]
    return {(one["was"], one["now"]): sorted(case["id"] for case in one["examples"]) for one in diff["groups"]}
