"""Properties of quotes: where they stand in a text, and what they are read as."""

from contextlib import suppress
from datetime import date
from decimal import Decimal

from babel.dates import format_date
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

from vouchline.processors.quoting.grounding import flaw, locate
from vouchline.schemas.quote_values import parse_as
from vouchline.schemas.quotes import Quote

AMOUNTS = st.decimals(-(10**9), 10**9, places=2).filter(bool)
LOCALES = st.sampled_from(["en_US", "en_GB", "en_IN", "de_DE", "fr_FR", "sv_SE"])
DAYS = st.dates(date(1970, 1, 1), date(2068, 12, 31))
WORDS = st.lists(st.sampled_from(["net", "30", "Zoë", "😀", "it's", "pre-paid", '"as is"']), min_size=1, max_size=6)


@given(WORDS, WORDS, WORDS, st.sampled_from([" ", "\n  ", "\xa0", " \u200b"]))
def test_words_are_found_however_they_are_typeset_and_quoted_as_they_stand(before, words, after, gap):
    wanted = " ".join(["from", *words, "on"])
    typeset = wanted.translate(str.maketrans({" ": gap, "'": "\u2019", "-": "\u2011", '"': "\u201c"}))
    text = " ".join([*before, typeset, *after])
    quote = dict(Quote.at(text, *locate(wanted, text)))
    assert (quote["text"], flaw(quote, text)) == (typeset, None)
    for moved in ({"start": quote["start"] + 1}, {"end": quote["end"] + 1}, {"text": typeset.upper()}):
        assert flaw(quote | moved, text)


@given(AMOUNTS, st.booleans())
def test_an_amount_grounds_itself_and_no_part_of_itself(amount, grouped):
    written = f"{amount:{',' * grouped}}"
    text = f"pay {written} now"
    assert locate(amount, text) == (4, 4 + len(written))
    assert locate(-amount, text) is None
    for cut in range(1, len(written)):
        for part in (written[:cut], written[cut:]):
            assert not (part[0].isdigit() and part[-1].isdigit() and locate(part, text)), part


@given(AMOUNTS, LOCALES)
def test_an_amount_reads_back_as_its_locale_writes_it(amount, locale):
    assert parse_as(Decimal, format_decimal(amount, locale=locale), locale) == amount


@given(DAYS, LOCALES)
def test_a_date_reads_back_as_its_locale_writes_it(day, locale):
    assert parse_as(date, format_date(day, "short", locale), locale) == day


@given(DAYS, st.sampled_from(["%d-%m-%y", "%m/%d/%y", "%y-%m-%d", "%y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%Y%m%d"]))
def test_with_no_territory_a_date_is_right_or_refused(day, form):
    with suppress(ValueError):
        assert parse_as(date, day.strftime(form)) == day
