import json

import pytest

from benchmarks import retail, tau_retail

pytestmark = pytest.mark.skipif(not tau_retail.FOLDER.exists(), reason="τ-bench is not here; set VOUCHLINE_DATA")

PAID = {"transaction_type": "payment", "amount": 30, "payment_method_id": "paypal_1"}
LAMP = {"item_id": "red", "product_id": "lamp", "price": 30}
ORDER = {"order_id": "#1", "user_id": "ana", "status": "pending", "items": [LAMP], "payment_history": [PAID]}
PRICES = {"red": 30, "blue": 40, "gold": 41, "gone": 30}
VARIANTS = {name: {"item_id": name, "price": price, "available": name != "gone"} for name, price in PRICES.items()}
METHODS = {"paypal_1": {}, "credit_card_1": {}, "gift_card_1": {"balance": 10}}
SHOWN = [
    (retail.BY_EMAIL, {}, "ana"),
    (retail.PROFILE, {"user_id": "ana"}, {"payment_methods": METHODS}),
    (retail.ORDER, {}, ORDER),
    (retail.PRODUCT, {}, {"product_id": "lamp", "variants": VARIANTS}),
]
SWAP = {"order_id": "#1", "item_ids": ["red"], "new_item_ids": ["blue"], "payment_method_id": "gift_card_1"}


@pytest.fixture(scope="module")
def guard():
    return retail.guard_of(tau_retail.FOLDER / "tools.json")


def refusing(guard, name, arguments, shown=SHOWN, answer="Yes."):
    messages = []
    for tool, given, output in shown:
        messages += [
            {"role": "assistant", "tool_calls": [{"id": "t", "function": {"name": tool, "arguments": given}}]},
            {"role": "tool", "tool_call_id": "t", "content": output if isinstance(output, str) else json.dumps(output)},
        ]
    messages += [{"role": "assistant", "content": "Shall I?"}, {"role": "user", "content": answer}]
    verdict = guard.decide({"id": "c", "name": name, "arguments": arguments, "conversation": messages})["verdict"]
    return set() if verdict.value == "allow" else {reason.split()[0] for reason in verdict.reasons}


@pytest.mark.parametrize(
    ("edit", "checks"),
    [
        ({}, set()),
        ({"new_item_ids": ["gold"]}, {"difference_covered"}),
        ({"new_item_ids": ["gone"]}, {"other_variants"}),
        ({"new_item_ids": ["red"]}, {"other_variants"}),
        ({"payment_method_id": "paypal_2"}, {"own_method"}),
        ({"item_ids": ["red"] * 2, "new_item_ids": ["blue"] * 2, "payment_method_id": "paypal_1"}, {"items_in_order"}),
    ],
)
def test_a_change_of_items_keeps_to_the_wiki(guard, edit, checks):
    assert refusing(guard, retail.ITEMS, SWAP | edit) == checks


def test_a_change_needs_a_yes_and_the_users_own_order(guard):
    assert refusing(guard, retail.ITEMS, SWAP, answer="Not yet.") == {"confirmed"}
    assert "own_order" in refusing(guard, retail.ITEMS, SWAP, SHOWN[1:])
    assert "own_order" in refusing(guard, retail.ITEMS, SWAP, [(retail.BY_EMAIL, {}, "bo"), *SHOWN])


def test_what_ran_counts_and_what_the_shop_refused_does_not(guard):
    changed = (retail.ITEMS, SWAP, ORDER | {"status": "pending (item modified)"})
    assert refusing(guard, retail.ITEMS, SWAP, [*SHOWN, changed]) == {"status_permits"}
    assert refusing(guard, retail.ITEMS, SWAP, [*SHOWN, (retail.ITEMS, SWAP, "Error: try again")]) == set()
    other, spent = ORDER | {"order_id": "#2"}, PAID | {"amount": 1, "payment_method_id": "gift_card_1"}
    later = [(retail.ORDER, {}, other), (retail.ITEMS, {}, other | {"payment_history": [PAID, spent]})]
    assert refusing(guard, retail.ITEMS, SWAP, SHOWN + later) == {"difference_covered"}


def test_a_refund_goes_to_the_original_method_or_a_gift_card(guard):
    shown = [*SHOWN, (retail.ORDER, {}, ORDER | {"status": "delivered"})]
    returns = ({"order_id": "#1", "item_ids": ["red"], "payment_method_id": method} for method in METHODS)
    assert [refusing(guard, retail.RETURN, one, shown) for one in returns] == [set(), {"refund_goes_back"}, set()]


def test_no_recorded_change_that_the_shop_refused_is_allowed_and_each_replays(guard):
    changes = [step for step in tau_retail.recorded() if step.event["name"] in retail.CHANGES]
    figures = tau_retail.verdicts(guard, changes)
    assert (figures["refused"], figures["good"], figures["replayed"]) == (20, 89, len(changes))
    assert figures["refused_allowed"] == figures["refused_stopped_only_for_a_yes"] == 0
