"""Reading from the store how its challengers and canaries have done. Only a case's first decision counts."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from vouchline.processors.canaries.scores import Arms, CanaryScore, ChallengerScore
from vouchline.processors.changes.present_names import renames_among
from vouchline.processors.engine.compiled_app import CompiledApp
from vouchline.processors.engine.versions import REFUSED
from vouchline.processors.scoring.tally import Tally, Unknown
from vouchline.schemas.answers import AnswerType
from vouchline.schemas.answers.text import TextType
from vouchline.schemas.field_paths import json_spellings
from vouchline.schemas.masks import MASK
from vouchline.schemas.values import parse
from vouchline.sinks.duckdb.challengers import require_known_format
from vouchline.sinks.duckdb.database import Store, literal

# As `true_answer` has it: the latest outcome, or else the latest ruling, of those that are not retracted or corrected.
_VIEWS = """
create or replace temp macro present(question) as {present};
create or replace temp view named_labels as
    select rowid as place, * replace (present(question) as question) from labels;
create or replace temp table truths as
    select case_id, question, arg_max(value, (kind = 'outcome', place)) as label from named_labels given
    where kind != 'retract' and not exists (
        from named_labels later where later.kind = 'retract' and later.place > given.place
            and later.case_id = given.case_id and later.question = given.question
            and later.labelled_by is not distinct from given.labelled_by
    ) and (kind = 'outcome' or not exists (
        from named_labels later where later.kind = 'correction' and later.place > given.place
            and later.case_id = given.case_id and later.question = given.question
    )) group by all;
create or replace temp view firsts as from decisions where revision = 0 and decided_at >= {since};
create or replace temp view first_answers as
    select case_id, id, question as stored_as, present(question) as question, value from answers where revision = 0;
"""
_CHALLENGED = """
select given.question, given.id is null, outcome, why, given.value, tried.value, label, count(*), min(given.id)
from challenger_answers tried semi join firsts using (case_id)
    join first_answers given on (given.case_id, given.stored_as) = (tried.case_id, tried.question)
    left join truths on (truths.case_id, truths.question) = (given.case_id, given.question)
where challenger = {name} group by all order by all
"""
_CANARIES = """
select catalog, model, beside, list(share order by first), min(first), max(last) from (
    select catalog, model, beside, share, min(decided_at) as first, max(decided_at) as last
    from canary_decisions join firsts using (case_id, revision, catalog) group by all
) group by all order by min(first)
"""
# A period is an hour, or the part of one in which the canary had one share. One with none of its cases is left out.
# Cases go by when they began, since one version may take longer over them than the other.
# The two take up their cases of one batch a moment apart, which is less than a restart takes.
_ARMS = """
create or replace temp macro moment() as interval 500 milliseconds;
create or replace temp view begun as
    select case_id, id, revision, firsts.catalog, coalesce(written_at, decided_at) as began
    from firsts left join (select case_id, written_at from _links where seq = 0) using (case_id);
create or replace temp table own as
    select case_id, id, began, share from canary_decisions join begun using (case_id, revision, catalog)
    where catalog = {catalog} and beside = {beside} and model is not distinct from {model};
create or replace temp table arms as
    with others as (
        select case_id, id, began from begun anti join canary_decisions using (case_id, revision)
        where catalog = {beside} and began <= (select max(began) + moment() from own)
    ), dated as (
        select case_id, id, began, share, true as is_new from own union all
        select others.*, share, false from others asof join own on others.began + moment() >= own.began
    )
    select case_id, is_new, hash(date_trunc('hour', began), share) as period, hash(coalesce({key}, dated.id)) as key
    from dated left join events using (case_id) where dated.id is not null
    qualify bool_or(is_new) over (partition by period);
"""
_ANSWERED = """
select question, key, period, is_new, value, label, count(*)
from arms join first_answers using (case_id) left join truths using (case_id, question) group by all order by question
"""


class Scores:
    """`app` says how answers are compared with labels, and what the key is."""

    def __init__(self, store: Store, app: CompiledApp, since: datetime | None = None) -> None:
        self._store = store
        self._app = app
        self._since = since or datetime.min
        declared = store.all("select distinct unnest(manifest ->> '$.sensitive[*]') from catalogs")
        self._sensitive = app.plan.mask.names | {name for (name,) in declared}
        """What this version, or any that has run, calls sensitive."""
        manifests = store.all("select manifest from catalogs where manifest is not null")
        self._renames = renames_among(app.plan, (manifest.encode() for (manifest,) in manifests))
        self._value = lru_cache(maxsize=4096)(self._read)

    def all(self) -> list[ChallengerScore | CanaryScore]:
        if not self._store.has_trials():
            return []
        require_known_format(self._store)
        renamed = self._renames.questions.items()
        cases = [f"when {literal(former)} then {literal(name)}" for name, formers in renamed for former in formers]
        present = f"case question {' '.join(cases)} else question end" if cases else "question"
        self._store.db.execute(_VIEWS.format(present=present, since=f"timestamp '{self._since}'"))
        return [*self._challengers(), *self._canaries()]

    def _challengers(self) -> Iterator[ChallengerScore]:
        for name, catalog, model, since in self._store.all(
            "select challenger, catalog, model, since from challengers order by since"
        ):
            score = ChallengerScore(name, catalog, model, _text(max(since, self._since)))
            own = f"from challenger_answers semi join firsts using (case_id) where challenger = {literal(name)}"
            ((score.cases,),) = self._store.all(f"select count(distinct case_id) {own}")
            whole = f"select coalesce(why, 'the case was erased'), count(*) {own} and question is null group by all"
            score.not_compared.update(dict(self._store.all(whole)))
            for row in self._store.all(_CHALLENGED.format(name=literal(name))):
                self._add_challenged(score, *row)
            yield score

    def _add_challenged(
        self, score: ChallengerScore, question: str, is_erased: bool, outcome: str, why: str, *row: Any
    ) -> None:
        *texts, cases, example = row
        if question not in score.tallies:
            score.tallies[question], score.abstained[question] = Tally(self._kind(question)), [0, 0]
        if is_erased or outcome == "unknown":
            score.tallies[question].add(None, Unknown("the case was erased" if is_erased else why), cases=cases)
            return
        old, new, label = (self._value(question, text) for text in texts)
        mask = (lambda values: [MASK] * len(values)) if self._is_hidden(question) else None
        score.tallies[question].add(old, new, label, example=example, cases=cases, mask=mask)
        for side, answer in enumerate((old, new)):
            score.abstained[question][side] += cases * (answer is None)

    def _canaries(self) -> Iterator[CanaryScore]:
        store = self._store
        for catalog, model, beside, shares, first, last in store.all(_CANARIES):
            score = CanaryScore(catalog, model, beside, shares, _text(first), _text(last))
            named = {
                "catalog": literal(catalog),
                "beside": literal(beside),
                "model": literal(model) if model else "null",
            }
            store.db.execute(_ARMS.format(**named, key=self._key()))
            for is_new, cases in store.all("select is_new, count(*) from arms group by all"):
                score.cases[is_new] = cases
            ((score.refused,),) = store.all(
                f"select count(*) from dead_letters where starts_with(reason, {literal(REFUSED.format(catalog[:12]))}) "
                f"and failed_at >= timestamp '{self._since}'"
            )
            for question, key, period, is_new, answer, label, cases in store.all(_ANSWERED):
                if question not in score.questions:
                    score.questions[question] = Arms(self._kind(question))
                values = self._value(question, answer), self._value(question, label)
                score.questions[question].add(key, period, is_new, *values, cases)
            score.hidden = set(filter(self._is_hidden, score.questions))
            yield score

    def _key(self) -> str:
        """An SQL expression for the key of a row of `events`. It is null where the key is the id."""
        field = self._app.event.key
        places = json_spellings(self._app.model, field) if field else []
        pointers = ["".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys) for keys in places]
        return ", ".join(f"json_extract_string(event, {literal(pointer)})" for pointer in pointers) or "null"

    def _kind(self, question: str) -> AnswerType:
        return self._app.plan.types.get(question) or TextType()

    def _is_hidden(self, question: str) -> bool:
        """An answer that is not one of a list may repeat a sensitive value."""
        return bool(self._sensitive) and (question in self._sensitive or not self._kind(question).options)

    def _read(self, question: str, text: str | None) -> Any:
        """The store has a string as it is, and anything else as JSON. Only the question's type tells which it was."""
        kind, value = self._kind(question), text
        if text is not None and not kind.is_free_text and text not in kind.options:
            with suppress(ValueError):
                value = parse(text.encode())
        return self._renames.answer(question, value)


def _text(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds") + "Z"
