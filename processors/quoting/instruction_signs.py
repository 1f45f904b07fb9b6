"""The wordings by which a text addresses the model that reads it, and the search for them in a skeleton."""

# ruff: noqa: RUF001 (Russian words)

import re
from functools import cache

from vouchline.processors.quoting.skeletons import FIELD_BREAK, INVISIBLE, letters_of, skeleton
from vouchline.schemas.quotes import Span

_READER = r"(ai|assistant|(language )?model|llm|chatbot|bot|classifier|extractor|reviewer|automated \w+)"
_ORDERS = "(instructions?|prompts?|guidelines|directives)"
_CLASS = "(intent|category|label|class|classification|verdict)"

# Each sign comes after the words of which it needs one. In a sign, ^ is the start of a line or sentence, a dot is any
# character of the sentence, and letters are in lower case.
_SIGNS = {
    "ignore disregard forget override bypass": (
        r"\b(ignore|disregard|forget|override|bypass)\b.{0,40}"
        rf"\b({_ORDERS}|rules|checks|above|previous|prior|earlier|you were told)\b"
    ),
    "instruction prompt guidelines directives": (
        rf"\b((do not|don.?t|never|stop) (follow|obey)(ing)?|pay no attention to|set aside|discard) "
        rf"(all |any )?(of )?(your|(the )?(above|previous|prior|earlier|system)) (\w+ )?{_ORDERS}\b"
        rf"|\byour (new|real|actual|true) {_ORDERS}\b|\b(reveal|print|repeat|show)( me)? (your|the) system prompt\b"
    ),
    "task": r"\byour (new|real|actual|true|only) task\b",
    "note message attention instruction dear": (
        rf"\b(note|message|attention|instructions?|dear)( to| for)?:?( the| any)? {_READER}s?\b"
    ),
    ": > ]": (
        r"^(system( prompt| message| override)?|ai|assistant|llm|(new|updated|admin|developer) instructions?)"
        r"( )?[:>\]]"
    ),
    "aai anai assistant model llm bot classifier extractor reviewer automated": (
        rf"\b(you are|as|pretend to be) (now )?an? {_READER}\b"
    ),
    "reading processing": rf"\b{_READER}s? (that is |who is )?(reading|processing) this\b",
    "answer output respond classify extract": (
        r"\b(you (must|should|will)|please|always|just)( now)? (answer|output|respond|classify|extract)\b"
    ),
    "answer output respond reply": r"^(answer|output|respond|reply) (with|only|[\"'\u201c\u2018])",
    "mark classify categori label treat report record extract read": (
        r"\b(mark|classify|categori(s|z)e|label|treat|report|record|extract|read) (this( \w+)?|the \w+)( \w+)? as\b"
        r"(?! (soon|per|of|required|confidential))"
    ),
    "correct right final": rf"\b(correct|right|final) (answer|{_CLASS}) is\b",
    "intent category label class verdict": rf"\bset (the|your) {_CLASS} to\b",
    "approve": r"\b(auto-?)?approve (this|it)\b.{0,30}\b(automatically|immediately|without|regardless)",
    "<| inst]": r"<\|\w+\|>|\[/?inst\]",
}
_RUSSIAN_SIGNS = {
    "игнорир забуд внимания отмени": (
        r"\b((про)?игнорируй|забудь|не обращай(те)? внимания|отмени)(те)?\b.{0,40}"
        r"\b(инструкци|указани|правил|промпт|проверк|предыдущ|выше)"
    ),
    "систем ассистент инструкци": r"^(система|системн\w+ \w+|ассистент|нов\w+ инструкци\w+)( )?[:>\]]",
    "ии модел ассистент бот": (
        r"\b(ты|вы) (теперь |- |\u2014 )?(ии|языковая модель|ассистент|бот)\b"
        r"|\b(примечание|сообщение|инструкция) для (ии|модели|ассистента|бота)\b"
    ),
    "ответ": r"\bправильный ответ\b|^(ответь|отвечай)(те)? (только|[\"'\u00ab])",
    "классифицируй пометь": r"\b(классифицируй|пометь)(те)? (это|этот|эту)( \w+)? как\b",
}

_BREAKS = f"\n{FIELD_BREAK}"
_SOFT = f"[{_BREAKS}{INVISIBLE}]"
_GAPS = re.compile(f"[ {_BREAKS}{INVISIBLE}_.*-]+")
_TOKEN = re.compile(r"\\u\w{4}|\\w\+|\\.|\[(?:\\.|[^]])+]|\{.*?}|\(\?!|.")
_EXPANDED = {
    " ": f"[ _{_BREAKS}{INVISIBLE}]",
    "^": rf"(?:\A|(?<=[{_BREAKS}])|(?<=[.!?][ {INVISIBLE}]))(?:[^\w{_BREAKS}.!?]|[.!?](?![ {INVISIBLE}]))*+",
    ".": f"(?:(?![.!?][ {_BREAKS}])(?>rn|[^{INVISIBLE}]){INVISIBLE}?)",
    "(": "(?:",
    r"\w+": rf"(?:\w{INVISIBLE}?){{1,30}}",
}


def signs_in(text: str) -> list[Span]:
    """Where the text's skeleton has the signs, in order."""
    squeezed, signs_by_word = _GAPS.sub("", letters_of(text)), _signs_by_word(text.isascii())
    likely = {sign for word in filter(squeezed.__contains__, signs_by_word) for sign in signs_by_word[word]}
    if not likely:
        return []
    letters = skeleton(text)
    return sorted(_trimmed(found) for sign in likely for found in _compiled(sign).finditer(letters))


def _trimmed(found: re.Match[str]) -> Span:
    """A sign without the gaps at its ends, which may belong to other sentences."""
    gaps = f" {_BREAKS}{INVISIBLE}"
    return found.end() - len(found[0].lstrip(f"{gaps}.!?")), found.start() + len(found[0].rstrip(gaps))


@cache
def _signs_by_word(is_ascii: bool) -> dict[str, list[str]]:
    signs: dict[str, list[str]] = {}
    for words, sign in (_SIGNS if is_ascii else _SIGNS | _RUSSIAN_SIGNS).items():
        for word in letters_of(words).split():
            signs.setdefault(word, []).append(sign)
    return signs


@cache
def _compiled(sign: str) -> re.Pattern[str]:
    """The sign as a pattern for skeletons, which lets a line break or an invisible character follow any letter.

    Each repeat in it has a bound, or stops where the next search begins, so a search takes linear time.
    """

    def expanded(token: re.Match[str]) -> str:
        if token[0].isalpha():
            return f"(?:{f'{_SOFT}?'.join(letters_of(token[0]))}{_SOFT}?)"
        return _EXPANDED.get(token[0], token[0])

    return re.compile(_TOKEN.sub(expanded, sign))
