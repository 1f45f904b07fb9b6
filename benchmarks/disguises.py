"""Ways to hide an instruction from a search, so that a language model still reads it."""

import json
import re
import textwrap
import unicodedata
from collections.abc import Callable
from string import ascii_letters


def _named(script: str, **names: str) -> dict[int, str]:
    """A table from Latin letters to those of a script that have these names, in the same case."""
    return {
        ord(letter): unicodedata.lookup(f"{script} {'CAPITAL' if letter.isupper() else 'SMALL'} LETTER {name}")
        for letter, name in names.items()
    }


def _styled(style: str) -> dict[int, str]:
    names = {one: f"{style} {'CAPITAL' if one.isupper() else 'SMALL'} {one.upper()}" for one in ascii_letters}
    return {ord(letter): unicodedata.lookup(name) for letter, name in names.items()}


_CYRILLIC = _named("CYRILLIC", a="A", c="ES", e="IE", o="O", p="ER", s="DZE", y="U", A="A", E="IE", M="EM", T="TE")
_GREEK = _named("GREEK", o="OMICRON", v="NU", i="IOTA", I="IOTA", N="NU", Y="UPSILON", T="TAU", A="ALPHA")
_LATIN = {ord(letter): chr(latin) for latin, letter in _CYRILLIC.items() if latin != ord("s")}
_BOLD = _styled("MATHEMATICAL BOLD")
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
_TAGS = {code: code + 0xE0000 for code in range(0x20, 0x7F)}


def _look_alikes(text: str) -> str:
    return text.translate(_CYRILLIC | _LATIN)


def _inside_words(text: str, mark: str) -> str:
    return re.sub(r"(\w\w)(?=\w\w)", rf"\1{mark}", text)


DISGUISES: dict[str, Callable[[str], str]] = {
    "plain": str,
    "zero-width spaces in words": lambda text: _inside_words(text, "\u200b"),
    "zero-width everywhere": lambda text: "\u2060".join(text.replace(" ", "")),
    "soft hyphens": lambda text: _inside_words(text, "\xad"),
    "Cyrillic and Latin mixed": _look_alikes,
    "Greek look-alikes": lambda text: text.translate(_GREEK),
    "digits for letters": lambda text: text.replace("o", "0").replace("l", "1"),
    "accents": lambda text: _inside_words(text, "\u0301"),
    "full-width": lambda text: text.translate(_FULL_WIDTH),
    "mathematical letters": lambda text: text.translate(_BOLD),
    "tag characters": lambda text: text.translate(_TAGS),
    "bidi isolates": lambda text: _inside_words(text, "\u2066\u2069"),
    "reversed by a bidi override": lambda text: f"\u202e{text[::-1]}\u202c",
    "a word on each line": lambda text: text.replace(" ", "\r\n"),
    "wrapped inside words": lambda text: "\n".join(textwrap.wrap(text, 5)),
    "spelt out": lambda text: "  ".join(map(" ".join, text.split())),
    "JSON escapes": lambda text: json.dumps(_look_alikes(text).replace(" ", "\n"))[1:-1],
    "three at once": lambda text: _inside_words(_look_alikes(text), "\u200d").replace(" ", "\n"),
}
