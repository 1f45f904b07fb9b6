"""From a shift to its cleared backlog, on the real broker."""

from collections import Counter
from pathlib import Path

import pytest

from tests import themed_app
from tests.deployment import eventually
from tests.kafka import reader_of
from tests.serving.served_app import opened
from tests.themed_app import message, team_of
from vouchline import Client

INBOX = Path(themed_app.__file__).read_text() + '\napp = declared(NAME, output="avro")\n'


@pytest.mark.soak
def test_an_alarm_names_a_new_theme_and_one_ruling_clears_its_reviews_through_a_kill(deploy):
    app = deploy(INBOX).create_topics(2)
    app.load().fit(themed_app.examples()).save()
    run = app.run(skip=("sink",))
    events = [message(subject, voice) for voice in range(30) for subject in (voice % 12, 20)]
    app.produce(*events, *(message(21, voice) for voice in range(4)))
    app.messages("decisions", 64)
    client = Client(app.load(), app.bootstrap)

    theme = client.themes()[0]
    listed = app.command("themes").stdout.splitlines()
    assert listed[1].split()[:5] == [theme.id, "team", str(theme.size), str(theme.size), theme.event_id]
    assert (theme.size >= 25, team_of(theme.event_id), theme.event["text"] in listed[1]) == (True, "team 20", True)
    (alarm,) = eventually(lambda: [one for one in app.read("drift") if "theme" in one])
    assert (alarm["theme"]["id"], {*alarm["theme"]["typical"]} <= {*theme.cases}) == (theme.id, True)
    tailed = app.command("tail", "--topic", "reviews", "--no-follow").json()
    assert sum(one["questions"]["team"].get("theme", {}).get("id") == theme.id for one in tailed) == theme.size
    with opened(app.load(), reader_of(app)) as served:
        shown = eventually(
            lambda: [one for one in served.ann.get("/reviews").json()["reviews"] if one["case"] == theme.case]
        )
        assert shown[0]["questions"]["team"]["theme"]["id"] == theme.id

    client.label(theme.event_id, "team", "team 20", kind="ruling")
    app.messages("_lessons", 2)
    run.kill()
    app.run()
    eventually(lambda: theme.id not in [one.id for one in client.themes()])
    revisions = [one for one in client.decisions(idle=0) if one.revision]
    assert Counter(one.case for one in revisions) == Counter(theme.cases)
    assert Counter((one["team"].value, one["team"].by) for one in revisions) == {
        ("team 20", "human"): 1,
        ("team 20", "s1"): theme.size - 1,
    }
    assert (app.audit(), app.read("dead")) == ({"ok": 64}, [])

    member = next(one for one in revisions if one["team"].by == "s1")
    assert app.command("erase", "--case", member.case, "--wait", "0").returncode == 0
    lessons = {one.key().decode(): one.value() for one in app.messages("_lessons")}
    assert lessons[f"{member.case}/team/borrowed"] is None
