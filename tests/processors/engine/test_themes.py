"""Themes from their first cases to a cleared backlog, in the engine and in process."""

from types import SimpleNamespace

import pytest

from tests.deployment import here
from tests.processors.engine.harness import Harness, assert_all_replay
from tests.themed_app import KNOWN, declared, examples, fitted, message, team_of
from vouchline.processors.app.app import compiled, runtime
from vouchline.processors.audit.verify import read_chain
from vouchline.processors.cases.themes import members_in, themes_of
from vouchline.processors.engine.revisions import theme_visits
from vouchline.processors.engine.summary import add_to_summary
from vouchline.processors.learning import local_themes
from vouchline.processors.learning.borrowed_lessons import BORROWED_ERROR
from vouchline.processors.learning.lending import MOST_LENT
from vouchline.processors.windows.aggregation import Aggregation, Hopping
from vouchline.processors.windows.summaries import Summarizer, Summary
from vouchline.schemas.masks import MASK
from vouchline.sinks.render import terminal

SHIFT = [message(subject, voice) for voice in range(14) for subject in (20, voice % KNOWN, 21)][:-7]
"""Twelve cases of the new subject 20, and eleven of 21."""

RENAMED = """
from tests.themed_app import App, Message
class Later(Message):
    pan: str
app = App("inbox", Later, sensitive=["pan"])
app.question("team", str).rule(lambda text: text)
"""


class Desk(Harness):
    def __init__(self, app=None, events=SHIFT):
        self.app, self.reviews, self.steps = app or fitted(), {}, []
        super().__init__(self.app)
        for event in events:
            self.send(event)

    def _hear(self, effects):
        super()._hear(effects)
        self.steps.append(effects)
        self.reviews |= {change.case: change.review for change in effects.reviews}

    def themes(self):
        return themes_of(one for review in self.reviews.values() if review for one in members_in(review))

    def rule(self, id, value=None, question="team", **more):
        return self.label(id=id, question=question, value=value or team_of(id), **more)

    def work_off(self, seconds=12):
        """The revisions that the app then makes."""
        return [one.decision for _ in range(seconds) for one in self.wait(1).decisions]

    @property
    def borrowed(self):
        (lessons,) = self.engine.models.lessons.values()
        return {case: lesson.answer for case, lesson in lessons.in_force.items()}

    def id_of(self, case):
        return next(one["id"] for one in self.decisions if one["case"] == case)


def test_each_new_subject_makes_one_theme_whose_typical_case_is_among_the_least_noisy():
    desk = Desk()
    subjects = [{team_of(desk.id_of(case)) for case in theme.cases} for theme in desk.themes()]
    assert subjects == [{"team 20"}, {"team 21"}]
    assert all(theme.size >= 9 and int(theme.event_id.partition("-")[2]) % 8 <= 2 for theme in desk.themes())
    assert [theme.size for theme in Desk().themes()] == [theme.size for theme in desk.themes()]


def test_one_ruling_clears_its_theme_and_no_other_and_each_revision_says_why():
    desk = Desk()
    taught, other = desk.themes()
    desk.rule(taught.event_id)
    revisions = desk.work_off()
    assert len(revisions) >= taught.size - 3
    for revision in revisions:
        answer = revision["answers"]["team"]
        assert (revision["revision"], answer["value"], answer["by"]) == (1, "team 20", "s1")
        assert answer["promise"]["risk"] >= BORROWED_ERROR / 2
    assert other in desk.themes()
    assert desk.work_off() == []

    trace = desk.file.trace(revisions[0]["case"])
    story = "\n".join(map(str, terminal.explanation(desk.app.explain(trace))))
    assert f"labels on {taught.case} had taught its theme {taught.id}" in " ".join(story.split())
    assert_all_replay(desk, desk.app)


def test_a_case_that_is_decided_again_does_not_see_what_it_has_borrowed():
    desk = Desk()
    desk.rule(desk.themes()[0].event_id)
    case = desk.work_off()[0]["case"]
    (twin,) = desk.send({"id": "twin", "text": message(*map(int, desk.id_of(case)[1:].split("-")))["text"]}).decisions

    def score(case):
        payloads = [link.values() for link in read_chain(desk.file.trace(case))]
        return [one["models"]["team"]["scores"][0][1] for one in payloads if "models" in one][-1]

    assert case in desk.borrowed
    assert abs(1 - score(twin.decision["case"])) < abs(1 - score(case)) / 2


@pytest.mark.parametrize("later", [{"kind": "retract", "value": None}, {"kind": "outcome", "value": "team 3"}])
def test_borrowed_lessons_go_at_once_with_the_ruling_that_lent_them(later):
    desk = Desk()
    teacher = desk.themes()[0].event_id
    desk.rule(teacher)
    desk.work_off()
    assert set(desk.borrowed.values()) == {"team 20"}
    desk.label(id=teacher, question="team", **later)
    assert desk.borrowed == {}


def test_a_corrected_ruling_lends_again_though_the_wrong_one_had_lent_all_that_a_theme_may(monkeypatch):
    for module in (theme_visits, local_themes):
        monkeypatch.setattr(module, "MOST_LENT", 4)
    desk = Desk()
    teacher = desk.themes()[0].event_id
    desk.rule(teacher, "wrong")
    assert (desk.work_off(1), [*desk.borrowed.values()]) == ([], ["wrong"] * 4)
    desk.rule(teacher, kind="outcome")
    assert {one["answers"]["team"]["value"] for one in desk.work_off()} == {"team 20"}
    assert [*desk.borrowed.values()] == ["team 20"] * 4

    app = fitted()
    decisions = {decision.case: decision for decision in map(app.decide, SHIFT)}
    typical = decisions[app.themes()[0].case]
    for answer in ("wrong", "team 20"):
        app.teach(typical, "team", answer)
        assert [one.answer for one in runtime(app).models.lessons["team"].in_force.values()] == [answer] * 4


def test_two_labels_on_cleared_cases_outvote_the_wrong_ruling_that_cleared_them():
    desk = Desk()
    desk.rule(desk.themes()[0].event_id, "team 3")
    first, second, *_ = desk.work_off()
    desk.rule(first["id"])
    lent = desk.borrowed
    assert set(lent.values()) == {"team 3"}
    desk.rule(second["id"])
    assert desk.borrowed == {}
    later = [desk.send(message(20, voice)).decisions[0].decision for voice in range(50, 60)]
    assert sum(one["answers"]["team"]["value"] == "team 3" for one in later) < len(later) / 2
    desk.label(id=second["id"], question="team", value=None, kind="retract")
    assert desk.borrowed == lent


def test_the_listing_masks_a_sensitive_value_that_a_review_has_under_a_former_name(monkeypatch, tmp_path):
    desk, more = Desk(), {"card": "4111", "text": "of Zelda"}
    found = desk.themes()
    reviews = [one | {"event": one["event"] | more, "sensitive": ["zelda"]} for one in desk.reviews.values() if one]
    records = [desk.record(one)._replace(key=one["case"]) for one in reviews]
    reader = SimpleNamespace(whole=lambda _: records, connection=None)
    monkeypatch.setattr("vouchline.streams.client.themes.registry_at", lambda _: None)
    monkeypatch.setattr("vouchline.commands.stream.themes.open_reader", lambda _: reader)
    (tmp_path / "renamed.py").write_text(RENAMED)
    done = here("themes", f"{tmp_path}/renamed.py:app", "--json")
    assert [(one["event"]["card"], one["event"]["text"]) for one in done.json()] == [(MASK, f"of {MASK}")] * len(found)


def test_a_members_own_label_replaces_what_it_has_borrowed_and_only_labels_are_judged():
    desk = Desk()
    desk.rule(desk.themes()[0].event_id)
    member = desk.work_off()[0]
    assert [verdict for step in desk.steps for verdict in step.label_verdicts] == []
    verdicts = desk.rule(member["id"], "team 3", kind="outcome").label_verdicts
    assert [verdict["wrong"] for verdict in verdicts] == [True]
    assert member["case"] not in desk.borrowed


def test_a_ruling_that_is_retracted_before_the_visit_changes_nothing():
    desk = Desk()
    teacher = desk.themes()[0].event_id
    desk.rule(teacher)
    desk.label(id=teacher, question="team", value=None, kind="retract")
    assert (desk.work_off(40), desk.borrowed) == ([], {})


def test_cleared_reviews_are_audited_and_counted_for_the_promise_like_other_answers():
    desk = Desk(fitted(declared(audit=1.0)))
    desk.rule(desk.themes()[0].event_id)
    desk.steps.clear()
    cleared = desk.work_off()
    shown = [desk.reviews[one["case"]]["questions"]["team"] for one in cleared]
    assert {(one["audit"], "theme" in one) for one in shown} == {(1.0, False)}
    summary = Summary(Summarizer(compiled(desk.app).plan, (), 60_000, 1))
    for step in desk.steps:
        add_to_summary(summary, step)
    written = summary.written(desk.now)
    assert (written["later_gates"]["team"][""]["answered"], "strange" in written) == (len(cleared), False)


def test_no_revision_is_made_while_labels_have_stopped_the_question(monkeypatch):
    desk = Desk()
    stopped = {"version": "1", "stopped": True, "threshold": None, "stale": False}
    monkeypatch.setattr("vouchline.processors.engine.live_context.LiveContext.calibration", lambda *_: stopped)
    theme = desk.themes()[0]
    desk.rule(theme.event_id)
    assert desk.work_off() == []
    other, taught = desk.themes()
    assert (taught.id, taught.size, other.untaught) == (theme.id, theme.size - 1, other.size)
    assert taught.untaught == taught.size - len(desk.borrowed) < 3
    desk.label(id=theme.event_id, question="team", value=None, kind="retract")
    assert desk.work_off() == []
    assert all(one.untaught == one.size for one in desk.themes())
    assert desk.rule(taught.event_id).decisions


def test_a_large_backlog_is_worked_off_a_few_reviews_a_second():
    desk = Desk(events=[message(20, voice) for voice in range(100)])
    desk.rule(desk.themes()[0].event_id)
    each_second = [len(desk.wait(1).decisions) for _ in range(16)]
    assert max(each_second) <= theme_visits.AT_ONCE
    assert sum(each_second) > 80
    assert len(desk.borrowed) == MOST_LENT


def test_an_order_that_abstains_again_leaves_the_case_in_its_theme_and_counts_it_once():
    desk = Desk()
    theme = desk.themes()[0]
    assert desk.again(next(one for one in desk.decisions if one["case"] == theme.case), "team").decisions
    assert desk.themes()[0] == theme
    (change,) = desk.send(message(20, 99)).reviews
    assert change.review["questions"]["team"]["theme"]["among"] == len(SHIFT) + 1


def test_a_theme_follows_a_rename_of_its_question():
    desk = Desk()
    theme = desk.themes()[0]
    desk.deploy(fitted(declared(question="desk", was="team")))
    desk.rule(theme.event_id, question="desk")
    assert {one["answers"]["desk"]["value"] for one in desk.work_off()} == {"team 20"}


def test_each_large_theme_raises_one_alarm_that_names_its_typical_cases():
    desk = Desk(events=[message(subject, voice) for subject in (20, 3, 21) for voice in range(16)])
    windows, alarms = Aggregation(Hopping(), {}), []
    for offset, step in enumerate(desk.steps):
        add_to_summary(summary := Summary(Summarizer(compiled(desk.app).plan, (), 60_000, 1)), step)
        if written := summary.written(desk.now):
            assert "subject" not in str(written)
            alarms += [one.record for one in windows.take(offset, written) if "theme" in one.record]
    themes = {theme.id: theme for theme in desk.themes() if theme.size >= 10}
    assert len(themes) == 2
    assert sorted(alarm["theme"]["id"] for alarm in alarms) == sorted(themes)
    for alarm in alarms:
        assert (alarm["name"], alarm["theme"]["size"], len(alarm["theme"]["typical"])) == ("team", 10, 3)
        assert {*alarm["theme"]["typical"]} <= {*themes[alarm["theme"]["id"]].cases}


def test_in_process_teaching_the_typical_case_teaches_its_theme_until_that_is_taken_back():
    app = fitted()
    decisions = {decision.case: decision for decision in map(app.decide, SHIFT)}
    theme, other = app.themes()
    assert theme.event == message(20, int(theme.event_id.partition("-")[2]))
    app.teach(decisions[theme.case], "team", "team 20")
    assert app.themes()[0] == other
    assert len(runtime(app).models.lessons["team"].in_force) >= theme.size - 3
    assert app.decide(message(20, 96))["team"].value == "team 20"
    app.teach(decisions[theme.case], "team", None)
    assert app.themes() == [theme, other]


def test_a_question_that_does_not_adapt_has_no_themes():
    app = declared(adapt=False)
    app.fit(examples())
    assert Desk(app).themes() == []
