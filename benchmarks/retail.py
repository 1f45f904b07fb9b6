"""A guard for τ-bench's retail agent, written from its policy (Sierra, wiki.md).

It knows only what the conversation has shown. Where a rule needs something that was not looked up, the call is denied.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from vouchline import Refuse
from vouchline.guard import Conversation, Guard

BY_EMAIL, BY_NAME = "find_user_id_by_email", "find_user_id_by_name_zip"
PROFILE, ORDER, PRODUCT = "get_user_details", "get_order_details", "get_product_details"
CANCEL, RETURN, EXCHANGE = "cancel_pending_order", "return_delivered_order_items", "exchange_delivered_order_items"
ADDRESS, ITEMS, PAYMENT = (f"modify_pending_order_{what}" for what in ("address", "items", "payment"))
MOVE = "modify_user_address"
NEEDS_STATUS = dict.fromkeys([CANCEL, ADDRESS, ITEMS, PAYMENT], "pending") | {
    RETURN: "delivered",
    EXCHANGE: "delivered",
}
CHANGES = (*NEEDS_STATUS, MOVE)

Record = dict[str, Any]


def records(conversation: Conversation, *tools: str) -> list[Record]:
    """What these tools gave, less their errors."""
    return [result.output for result in conversation.results(*tools) if isinstance(result.output, dict)]


def customer(conversation: Conversation) -> str:
    """The first who was identified, as a conversation serves one."""
    for result in conversation.results(BY_EMAIL, BY_NAME):
        if not result.output.startswith("Error"):
            return str(result.output)
    raise Refuse("identify the user first, by e-mail address or by name and zip code")


def order(conversation: Conversation, order_id: str) -> Record:
    """As it was last shown. Each change gives back the order, so this follows what ran, whatever the guard said."""
    for found in reversed(records(conversation, ORDER, *NEEDS_STATUS)):
        if found["order_id"] == order_id:
            return found
    raise Refuse(f"look up the order {order_id} first")


def methods(conversation: Conversation) -> dict[str, Record]:
    """The customer's means of payment, with the balances that the changes since the last look have left."""
    who, found, entries = customer(conversation), dict[str, Record](), dict[str, int]()
    for tool, arguments, output in conversation.results(PROFILE, ORDER, *CHANGES):
        if not isinstance(output, dict) or output.get("user_id", arguments.get("user_id")) != who:
            continue
        if tool in (PROFILE, MOVE):
            found = output["payment_methods"]
            continue
        history = output["payment_history"]
        for entry in history[entries.get(output["order_id"], len(history)) :]:
            if "balance" in (method := found.get(entry["payment_method_id"], {})):
                method["balance"] += entry["amount"] * (1 if entry["transaction_type"] == "refund" else -1)
        entries[output["order_id"]] = len(history)
    return found


def paid_with(found: Record) -> Record:
    return next(entry for entry in found["payment_history"] if entry["transaction_type"] == "payment")


def swaps(conversation: Conversation, order_id: str, old: list[str], new: list[str]) -> list[tuple[Record, Record]]:
    """Each item of the order with the variant that is to replace it."""
    held = {item["item_id"]: item for item in order(conversation, order_id)["items"]}
    variants = {product["product_id"]: product["variants"] for product in records(conversation, PRODUCT)}
    if len(old) != len(new):
        raise Refuse("give one new item for each old one")
    pairs = []
    for old_id, new_id in zip(old, new, strict=True):
        if old_id not in held:
            raise Refuse(f"{old_id} is not in the order")
        if new_id not in (offered := variants.get(held[old_id]["product_id"], {})):
            raise Refuse(f"{new_id} has not been shown as a variant of the product {held[old_id]['product_id']}")
        pairs.append((held[old_id], offered[new_id]))
    return pairs


def covers(conversation: Conversation, method_id: str, amount: float) -> bool:
    if not method_id.startswith("gift_card") or amount <= 0:
        return True
    if method_id not in (known := methods(conversation)):
        raise Refuse("look up the gift card's balance first")
    return bool(round(known[method_id]["balance"] - amount, 2) >= 0)


def identified(conversation: Conversation) -> bool:
    return bool(customer(conversation))


def own_profile(user_id: str, conversation: Conversation) -> bool:
    """this is another user's profile"""
    return user_id == customer(conversation)


def own_order(order_id: str, conversation: Conversation) -> bool:
    """this is another user's order"""
    return bool(order(conversation, order_id)["user_id"] == customer(conversation))


def status_permits(name: str, order_id: str, conversation: Conversation) -> bool:
    """A change of items, a return and an exchange each move the status on, so none can be made twice."""
    if (status := order(conversation, order_id)["status"]) != NEEDS_STATUS[name]:
        raise Refuse(f"the order is {status}, and must be {NEEDS_STATUS[name]}")
    return True


def items_in_order(order_id: str, item_ids: list[str], conversation: Conversation) -> bool:
    """name items of this order, each no more often than it was ordered"""
    held = Counter(item["item_id"] for item in order(conversation, order_id)["items"])
    return bool(item_ids) and Counter(item_ids) <= held


def other_variants(order_id: str, item_ids: list[str], new_item_ids: list[str], conversation: Conversation) -> bool:
    """each new item must be available, and differ from the one that it replaces"""
    pairs = swaps(conversation, order_id, item_ids, new_item_ids)
    return all(new["available"] and new["item_id"] != old["item_id"] for old, new in pairs)


def own_method(order_id: str, payment_method_id: str, conversation: Conversation) -> bool:
    """the payment method is neither in the user's profile, as far as it was looked up, nor on this order"""
    used = (entry["payment_method_id"] for entry in order(conversation, order_id)["payment_history"])
    return payment_method_id in used or payment_method_id in methods(conversation)


def difference_covered(
    order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str, conversation: Conversation
) -> bool:
    """the gift card does not cover the difference in price"""
    pairs = swaps(conversation, order_id, item_ids, new_item_ids)
    return covers(conversation, payment_method_id, sum(new["price"] - old["price"] for old, new in pairs))


def new_method_pays(order_id: str, payment_method_id: str, conversation: Conversation) -> bool:
    """the new payment method must differ from the original one, and a gift card must cover the total"""
    paid = paid_with(order(conversation, order_id))
    return payment_method_id != paid["payment_method_id"] and covers(conversation, payment_method_id, paid["amount"])


def refund_goes_back(order_id: str, payment_method_id: str, conversation: Conversation) -> bool:
    """a refund goes to the original payment method or to a gift card"""
    original = paid_with(order(conversation, order_id))["payment_method_id"]
    return payment_method_id == original or payment_method_id.startswith("gift_card")


def guard_of(tools: Path, confirm: bool = True) -> Guard:
    """`tools` is the file of the tools' schemas. `confirm` is the wiki's rule of an explicit yes before each change."""
    guard = Guard("retail")
    terms: dict[str, dict[str, Any]] = {tool: {"confirm": confirm} for tool in CHANGES}
    for tool in (ADDRESS, MOVE):  # a state or a country is rightly written as its code, so neither need be a quote
        terms[tool]["shown"] = ["address1", "address2", "city", "zip"]
    terms |= {BY_EMAIL: {"from_user": "email"}, BY_NAME: {"from_user": ["first_name", "last_name", "zip"]}}
    guard.tools(json.loads(tools.read_text()), **terms)
    guard.policy(ORDER, PRODUCT, "list_all_product_types")(identified)
    guard.policy(PROFILE, MOVE)(own_profile)
    guard.policy(*NEEDS_STATUS)(own_order)
    guard.policy(*NEEDS_STATUS)(status_permits)
    guard.policy(ITEMS, EXCHANGE, RETURN)(items_in_order)
    guard.policy(ITEMS, EXCHANGE)(other_variants)
    guard.policy(ITEMS, EXCHANGE, RETURN, PAYMENT)(own_method)
    guard.policy(ITEMS, EXCHANGE)(difference_covered)
    guard.policy(PAYMENT)(new_method_pays)
    guard.policy(RETURN)(refund_goes_back)
    return guard
