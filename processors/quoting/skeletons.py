"""A text's skeleton: one spelling for all that look alike, in which a disguised word can be searched for.

It follows Unicode's UTS 39, section 4, but ignores case and accents, and keeps a mark where something was invisible.
"""

import re
import unicodedata
from functools import cache

INVISIBLE = "\u200b"
"""Stands for characters that show nothing. Like a line break, they may part two words or lie inside one."""
FIELD_BREAK = "\x1e"
"""Stands between two strings of a JSON text."""

_MAX_EXPANSION = 4
_MAX_REMEMBERED = 20_000
_ASCII_LOOK_ALIKES = {"l": "i", "1": "i", "0": "o", "m": "rn"}
"""UTS 39 within ASCII, so that plain text needs no table. It takes I for l, so without case i and l are one."""
_NAMED_LETTER = re.compile(r"(?:LATIN|REGIONAL INDICATOR) .*(?:LETTER|CAPITAL) ([A-Z])(?: WITH .*)?$")
_GAP = re.compile(f"[ \n{INVISIBLE}{FIELD_BREAK}]{{2,}}")
_SPELT_OUT = re.compile(r"\b(?:(?:rn|[^\W_])[ .*-]){3,}+(?:rn|[^\W_])?")
_SPELLING_MARKS = str.maketrans(dict.fromkeys(" .*-", INVISIBLE))


class _Skeletons(dict[int, str]):
    """A table for `str.translate` that works each character out when it is first met."""

    def __missing__(self, code: int) -> str:
        skeleton = _skeleton_of(chr(code))
        if len(self) < _MAX_REMEMBERED:
            self[code] = skeleton
        return skeleton


_SKELETONS = _Skeletons()


def letters_of(text: str) -> str:
    """The skeletons of a text's characters, one after another."""
    return text.translate(_SKELETONS)


def skeleton(text: str) -> str:
    """The text's skeleton. Each run of spaces, line breaks and invisible characters is one character in it."""
    return _SPELT_OUT.sub(_joined, _GAP.sub(_widest, letters_of(text)))


def origins(text: str) -> list[int]:
    """For each character of the text's skeleton, the offset in the text that it comes from."""
    offsets = [at for at, character in enumerate(text) for _ in _SKELETONS[ord(character)]]
    kept, start = [], 0
    for gap in _GAP.finditer(letters_of(text)):
        kept += offsets[start : gap.start() + 1]
        start = gap.end()
    return kept + offsets[start:]


def _widest(gap: re.Match[str]) -> str:
    return next(one for one in (FIELD_BREAK, "\n", " ", INVISIBLE) if one in gap[0])


def _joined(spelt_out: re.Match[str]) -> str:
    return spelt_out[0].translate(_SPELLING_MARKS)


def _skeleton_of(character: str) -> str:
    if character == FIELD_BREAK:
        return character
    if character.isspace():
        return " " if character.splitlines() == [character] else "\n"
    if _is_invisible(character):
        return INVISIBLE
    decomposed = _without_marks(character)
    if len(decomposed) > _MAX_EXPANSION:
        return character
    plain = "".join(map(_as_latin, decomposed)).lower()
    return "".join(_ASCII_LOOK_ALIKES.get(one, one) for one in plain)


def _is_invisible(character: str) -> bool:
    if character.isascii():
        return not character.isprintable()
    import regex

    return bool(regex.match(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}]", character))


def _without_marks(text: str) -> str:
    """Its compatibility decomposition, which undoes full-width and mathematical letters, less the accents."""
    decomposed = unicodedata.normalize("NFKD", text)
    return "".join(one for one in decomposed if unicodedata.category(one) not in ("Mn", "Me", "Cf"))


def _as_latin(character: str) -> str:
    """The Latin letters that it is named for or looks like, in either case. If there are none, itself."""
    if character.isascii():
        return character
    if named := _NAMED_LETTER.search(unicodedata.name(character, "")):
        return named[1]
    look_alikes = _latin_look_alikes()
    return look_alikes.get(character) or look_alikes.get(character.swapcase(), character)


@cache
def _latin_look_alikes() -> dict[str, str]:
    """The characters that Unicode's confusables.txt takes for Latin letters."""
    from confusable_homoglyphs.confusables import confusables_data

    found: dict[str, str] = {}
    for character, others in confusables_data.items():
        for other in others:
            if (letters := _without_marks(other["c"])).isascii() and letters.isalpha():
                found.setdefault(character.strip("\u200e"), letters)  # right-to-left ones come between marks
    return found
