"""`demo --serve`: the triage example with its console, under a stream that does not end."""

import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from vouchline.commands.demo.support import key_in, say, workers
from vouchline.commands.demo.triage import EXAMPLES
from vouchline.commands.operate.serve import doors
from vouchline.examples import triage
from vouchline.examples.triage import app
from vouchline.examples.triage_messages import KNOWN_TEAMS, NEW_TEAM, messages
from vouchline.schemas.checkpoints import Signer
from vouchline.schemas.values import parse
from vouchline.streams.client.client import Client
from vouchline.streams.kafka.external_offset_reader import ExternalOffsetReader, sources_of
from vouchline.streams.kafka.reader import Reader
from vouchline.streams.runtime.worker_spec import NOTARY, WINDOWS

A_SECOND, CALM_SECONDS, LEFT_OPEN = 10, 60, 20
_REMEMBERED = 10_000


def tell(reader: Reader, directory: Path, port: int) -> None:
    """Until it is interrupted."""
    say("", f"2. Fitting a text question on {EXAMPLES} made-up messages, for", f"   {triage.__file__}")
    app.fit(messages(EXAMPLES))
    client, signer = Client(app, reader.connection.bootstrap), Signer.new(app.name)
    client.publish()
    key_in(directory).write_text(signer.model_dump_json())
    (public := directory / "notary.pub").write_text(f"{signer.key}\n")
    with (
        doors(app, reader, "127.0.0.1", port) as (address, _),
        workers(triage, 1, reader.connection, directory, WINDOWS, NOTARY),
        closing(ExternalOffsetReader(reader, sources_of(reader, [f"{app.name}.reviews"]), {})) as reviews,
    ):
        say("", f"3. Streaming {A_SECOND} messages a second. After {CALM_SECONDS} s a new topic appears: {NEW_TEAM}")
        say(f"   {LEFT_OPEN} reviews at a time are left to you, and the demo rules on the rest.")
        say(f"   To check a receipt: vouchline verify RECEIPT.json --key {public}")
        say("", f"The console is at {address}", "Ctrl-C stops it all.")
        producer = reader.connection.producer({})
        producer.produce(f"{app.name}.events", b'{"id": "broken", "txt": "so that there is a dead letter"}')
        producer.flush(10)
        _flow(client, reviews)


def _seconds() -> Iterator[list[dict[str, str]]]:
    for second in count(1):
        yield list(messages(A_SECOND, KNOWN_TEAMS + [NEW_TEAM] * 3 * (second > CALM_SECONDS), seed=second))
        time.sleep(0.9)


def _flow(client: Client, reviews: ExternalOffsetReader) -> None:
    """The demo takes the reviews that find the queue full, so it never takes one from under a person's eyes."""
    teams, left = OrderedDict[str, str](), set[bytes | None]()
    for sent in _seconds():
        client.send_all({"id": message["id"], "text": message["text"]} for message in sent)
        teams.update((message["id"], message["team"]) for message in sent)
        while len(teams) > _REMEMBERED:
            teams.popitem(last=False)
        for record in reviews.poll():
            if not record.value:
                left.discard(record.key)
            elif len(left) < LEFT_OPEN:
                left.add(record.key)
            elif (id := parse(record.value)["id"]) in teams:
                client.label(id, "team", teams[id], by="demo")
