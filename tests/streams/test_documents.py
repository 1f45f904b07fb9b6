import pytest

from tests.deployment import here
from vouchline.examples import expenses

RECEIPTS = """
from decimal import Decimal
from pydantic import BaseModel
from vouchline import App, NotStated, Quote
from vouchline.extractors import Tagger

class Receipt(BaseModel):
    id: str
    text: str

app = App(NAME, Receipt, output="avro")
app.extract("tip", Decimal | None, of="text", using=Tagger())
app.question("total", Quote[Decimal] | NotStated).learn(["text"], max_error=0.1, audit=1)

@app.question("generous", bool).rule
def generous(tip: Decimal | None) -> bool:
    return bool(tip and tip > 5)
"""


def receipt(n):
    total, tip = f"{20 + n}.50", f"{n % 9 + 1}.00"
    return {
        "text": f"Shop {n % 7}\nItem {n % 5 + 2}.25\nTip {tip}\nTotal {total}\nCash 900.00",
        "total": total,
        "tip": tip,
    }


@pytest.mark.soak
def test_fitted_extractors_reach_the_workers_and_a_ruling_on_a_span_must_be_a_quote(deploy):
    app = deploy(RECEIPTS)
    app.load().fit(map(receipt, range(160))).save()
    app.run("--split")
    app.produce({"id": "r", "text": (text := receipt(700)["text"])})
    app.messages("reviews", 1)
    app.produce(
        *({"id": "r", "question": "total", "value": value} for value in ("123.00", 900)), topic="labels", key="r"
    )
    app.messages("decisions", 2)
    first, ruled = (decision["answers"] for decision in app.command("tail", "--no-follow").json())
    assert (first["total"]["value"]["value"], first["total"]["promise"]["limit"]) == ("720.50", 0.1)
    assert first["generous"]["evidence"] == [
        {"of": "text", "text": "8.00", "start": text.index("8.00"), "end": text.index("\nTotal")}
    ]
    assert ruled["total"]["value"].items() >= {"text": "900.00", "start": len(text) - 6}.items()
    assert "is no quote of text" in app.read("dead", 1)[0]["reason"]
    assert app.command("tail", "--topic", "joined", "--no-follow").json()[0]["wrong"] is True
    assert app.audit() == {"ok": 1}


def test_the_expense_example_passes_its_cases():
    assert here("test", expenses.__file__).stdout == "8 passed\n"
