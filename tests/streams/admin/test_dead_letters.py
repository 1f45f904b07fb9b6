from tests.apps import PAYMENTS, values


def test_a_redriven_event_is_decided_once(deploy):
    app = deploy(PAYMENTS.replace("amount: Decimal\n", "amount: Decimal\n    currency: str\n", 1))
    run = app.run()
    app.produce({"id": "a", "amount": 1}, {"id": "b", "amount": 1}, b"garbage", key="k")
    app.read("dead", 3)
    letters = app.command("dead").json()
    assert [letter["reason"] for letter in letters[:2]] == ["currency: Field required"] * 2
    assert letters[2]["text"] == "garbage"

    run.stop()
    app.edit("currency: str", "currency: str = 'EUR'")
    app.run()
    assert app.command("redrive", letters[0]["letter"]).returncode == 0
    assert values(app.read(count=1)) == {"a": "pay"}
    assert "there is no dead letter" in app.command("redrive", letters[0]["letter"]).stderr

    app.produce({"id": "b", "amount": 1}, key="k")  # its producer has sent it again meanwhile
    assert app.command("redrive").returncode == 0
    assert app.skips(1) == ["repeat"]
    assert [message.key() for message in app.messages("decisions", 2)] == [b"k", b"k"]
    app.read("dead", 7)
    assert [letter["letter"] for letter in app.command("dead").json()] == [letters[2]["letter"]]


def test_a_letter_that_was_cut_is_fetched_whole_from_its_origin(deploy):
    app = deploy(PAYMENTS)
    app.run()
    app.produce(b"x" * 3_000_000)
    assert app.read("dead", 1)[0]["cut"]
    assert app.command("redrive").returncode == 0
    assert app.read("dead", 3)[2]["size"] == 3_000_000
