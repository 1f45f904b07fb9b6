"""Three-way match: pay an invoice only if it agrees with the purchase order and with what the warehouse received.

A number that the vendor has used within 90 days, or an item that was not ordered, is rejected. A price more than 2%
over the order's, or more goods than arrived, is held. So is an invoice that takes an order's payments past its value.
"""

from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from vouchline import App, Refuse

TOLERANCE = Decimal("1.02")


class Line(BaseModel):
    item: str
    quantity: int = Field(gt=0)
    price: Decimal = Field(gt=0, decimal_places=2)


class Invoice(BaseModel):
    id: str
    vendor: str
    number: str
    arrived: date
    billed: list[Line] = Field(min_length=1)
    order: str
    ordered: list[Line]
    received: dict[str, int] = Field(description="by item, how many of the order have arrived so far")


app = App("invoices", Invoice, key="vendor", time="arrived")
outcome = app.question("outcome", Literal["pay", "hold", "reject"], severity=["reject", "hold"])
app.history("earlier_numbers", of="number", within=timedelta(days=90))
outcome.limit("pay", to="cents_allowed", uses="cents_billed", per="order", otherwise="hold")


@app.fact
def cents_billed(billed: list[Line]) -> int:
    return int(100 * sum(line.quantity * line.price for line in billed))


@app.fact
def cents_allowed(ordered: list[Line]) -> int:
    return int(100 * TOLERANCE * sum(line.quantity * line.price for line in ordered))


@outcome.require(otherwise="reject")
def no_duplicate(number: str, earlier_numbers: list[str]) -> bool:
    return number not in earlier_numbers


@outcome.require(otherwise="reject")
def was_ordered(billed: list[Line], ordered: list[Line]) -> bool:
    if unknown := {line.item for line in billed} - {line.item for line in ordered}:
        raise Refuse(f"the order has no {', '.join(sorted(unknown))}")  # words that the vendor can act on
    return True


@outcome.require(otherwise="hold")
def at_the_agreed_price(billed: list[Line], ordered: list[Line]) -> bool:
    agreed = {line.item: line.price for line in ordered}
    for line in billed:
        if line.item in agreed and line.price > agreed[line.item] * TOLERANCE:
            raise Refuse(f"{line.item} is billed at {line.price}, and was ordered at {agreed[line.item]}")
    return True


@outcome.require(otherwise="hold")
def has_arrived(billed: list[Line], received: dict[str, int]) -> bool:
    quantities = Counter[str]()
    for line in billed:
        quantities[line.item] += line.quantity
    if short := quantities - Counter(received):
        raise Refuse("still to arrive: " + ", ".join(f"{count} of {item}" for item, count in short.items()))
    return True


@outcome.rule
def matched() -> str:
    return "pay"
