"""`demo --serve`: the triage example with its console, under an endless stream of messages."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from vouchline.commands.demo.support import key_file, say, workers
from vouchline.commands.demo.triage import EXAMPLES, team_mix
from vouchline.commands.operate.serve import http_server
from vouchline.examples import triage
from vouchline.examples.triage import app
from vouchline.examples.triage_messages import NEW_TEAM, messages
from vouchline.schemas.checkpoints import Signer
from vouchline.schemas.values import parse
from vouchline.streams.client.client import Client
from vouchline.streams.kafka.external_offset_reader import ExternalOffsetReader, sources_of
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.runtime.worker_spec import NOTARY, WINDOWS

PER_SECOND = 10
SECONDS_BEFORE_NEW_TOPIC = 60
REVIEWS_LEFT_OPEN = 20
_REMEMBERED_MESSAGES = 10_000


def serve(reader: Reader, directory: Path, port: int) -> None:
    """Fit and publish a model, start the workers and the console, and stream messages until interrupted."""
    say("", f"2. Fitting a text question on {EXAMPLES} made-up messages, for", f"   {triage.__file__}")
    app.fit(messages(EXAMPLES))
    client = Client(app, reader.connection.bootstrap)
    client.publish()
    signer = Signer.new(app.name)
    key_file(directory).write_text(signer.model_dump_json())
    public_key_file = directory / "notary.pub"
    public_key_file.write_text(f"{signer.key}\n")
    with (
        http_server(app, reader, "127.0.0.1", port) as (address, _),
        workers(triage, 1, reader.connection, directory, WINDOWS, NOTARY),
        closing(ExternalOffsetReader(reader, sources_of(reader, [f"{app.name}.reviews"]), {})) as reviews,
    ):
        say(
            "",
            f"3. Streaming {PER_SECOND} messages a second. "
            f"After {SECONDS_BEFORE_NEW_TOPIC} s a new topic appears: {NEW_TEAM}",
            f"   {REVIEWS_LEFT_OPEN} reviews at a time are left to you, and the demo rules on the rest.",
            f"   To check a receipt: vouchline verify RECEIPT.json --key {public_key_file}",
        )
        say("", f"The console is at {address}", "Ctrl-C stops it all.")
        producer = reader.connection.producer({})
        producer.produce(f"{app.name}.events", b'{"id": "broken", "txt": "so that there is a dead letter"}')
        producer.flush(10)
        _stream_and_review(client, reviews)


def _batches() -> Iterator[list[dict[str, str]]]:
    """About once a second, the messages of that second, each with its true team."""
    for second in count(1):
        teams = team_mix(with_new_team=second > SECONDS_BEFORE_NEW_TOPIC)
        yield list(messages(PER_SECOND, teams, seed=second))
        time.sleep(0.9)


def _stream_and_review(client: Client, reviews: ExternalOffsetReader) -> None:
    """Send messages, and rule on each review that arrives while the user's queue is full.

    A review that was left to the user stays so, or it could vanish while they read it.
    """
    true_teams = OrderedDict[str, str]()
    left_to_user: set[bytes | None] = set()
    for batch in _batches():
        client.send_all({"id": message["id"], "text": message["text"]} for message in batch)
        true_teams.update((message["id"], message["team"]) for message in batch)
        while len(true_teams) > _REMEMBERED_MESSAGES:
            true_teams.popitem(last=False)
        for record in reviews.poll():
            if not record.value:  # a tombstone: the review is closed
                left_to_user.discard(record.key)
            elif record.key in left_to_user or len(left_to_user) < REVIEWS_LEFT_OPEN:
                left_to_user.add(record.key)
            else:
                id = parse(record.value)["id"]
                if id in true_teams:
                    client.label(id, "team", true_teams[id], by="demo")
