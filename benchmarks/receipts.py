"""Four fields of a SROIE receipt, each read by the default extractor: with no promise, and under two of 2%."""

import os
from datetime import date
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from vouchline import App, Quote

FIELDS = {"company": str, "date": date, "address": str, "total": Decimal}
LOCALE = "en_GB"


class Receipt(BaseModel):
    id: str
    text: str


def app_of(name: str, **terms: float) -> App:
    made = App(f"receipts_{name}", Receipt, fitted=Path(os.environ.get("RECEIPT_MODELS", "."), f"{name}.fitted"))
    for field, hint in FIELDS.items():
        made.question(field, Quote[hint]).cites("text", locale=LOCALE).learn(["text"], audit=0, **terms)
    return made


always = app_of("always", min_confidence=0)
max_error = app_of("max_error", max_error=0.02)
max_risk = app_of("max_risk", max_risk=0.02)
