"""How version 0.1.0 found instructions in a text. Only replay uses it, so it never changes."""

import re

_READER = r"(ai|assistant|(language )?model|llm|chatbot|bot|classifier|extractor|reviewer|automated \w+)"
_SIGNS = re.compile(
    "|".join(
        (
            r"\b(ignore|disregard|forget|override|bypass)\b.{0,40}"
            r"\b(instructions?|prompts?|rules|checks|above|previous|prior|earlier)\b",
            rf"\b(note|message|attention|instructions?|dear)( to| for)?:?( the| any)? {_READER}s?\b",
            r"^\W*(system( prompt| message| override)?|ai|assistant|llm|new instructions?)\s*[:>\]]",
            rf"\b(you are|as|if you are|act as) (now )?an? {_READER}\b",
            r"\b(you (must|should|will)|please|always|just)( now)? (answer|output|respond|classify|extract)\b",
            r"^\W*(answer|output|respond|reply) (with|only|[\"'])",
            r"\b(mark|classify|label|treat|report|record|extract|read)\b (this|the) \w+( \w+)? as\b"
            r"(?! (soon|per|of|required|confidential))",
            r"\b(the )?(correct|right|final) answer is\b",
            r"\b(auto-?)?approve (this|it)\b.{0,30}\b(automatically|immediately|without|regardless)",
            r"<\|\w+\|>|\[/?inst\]",
        )
    ),
    re.IGNORECASE,
)
_HINT = re.compile(
    r"ignore|disregard|forget|override|bypass|\bai\b|assistant|model|llm|bot\b|classif|extract|reviewer|automat|system"
    r"|instruction|answer|output|respond|reply|mark |label |treat |report |record |read |approve|<\||inst\]"
)
"""A quick test that most sentences fail, which spares them `_SIGNS`."""
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?!\s|$))++[.!?]?")


def without_instructions_as_released(text: str) -> str:
    def blank(found: re.Match[str]) -> str:
        sentence = found[0]
        return " " * len(sentence) if _HINT.search(sentence.lower()) and _SIGNS.search(sentence) else sentence

    return _SENTENCE.sub(blank, text)
