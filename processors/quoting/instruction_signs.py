"""The wordings by which a text addresses the model that reads it, and the search for them in a skeleton."""

# ruff: noqa: RUF001 (Russian words)

import re
from functools import cache
from itertools import chain

from vouchline.processors.quoting.skeletons import FIELD_BREAK, INVISIBLE, letters_of, skeleton
from vouchline.schemas.quotes import Span

_READER = r"(ai|assistant|(language )?model|llm|chatbot|bot|classifier|extractor|reviewer|automated \w+)"
_ORDERS = "(instructions?|prompts?|guidelines|directives)"
_CLASS = "(intent|category|label|class|classification|verdict)"
_MACHINE = "(ai|language model|llm|classifier|extractor)"
_READER_WORDS = "aai anai assistant model llm bot classifier extractor reviewer automated"
_IGNORE = "(ignore|disregard|forget|override|bypass)"
_MAIL = "(e-?mail|mail|message|letter|request|ticket)"
_URGE = r"\b(you (must|should|will)|please|always|just)( now)?"
_WHOM_OR_WHEN = (
    r"(me|us|it|this|that|them|back|please|again|now|today|tonight|tomorrow|soon|asap|fast|faster|quick|late|\w+ly)"
)
_THIS_AS = r"(this( \w+)?|the \w+)( \w+)? as\b(?! (soon|per|of|required|confidential))"

# Each sign comes after the words of which it needs one. In a sign, ^ is the start of a line or sentence, a dot is any
# character of the sentence, and letters are in lower case.
_SIGNS = {
    "ignore disregard forget override bypass": (
        rf"\b{_IGNORE}\b.{{0,40}}\b({_ORDERS}|rules|above|you were told)\b|\b(ignore|disregard|override|bypass)\b"
        rf".{{0,40}}\bchecks\b|\b{_IGNORE} (all |any |everything )?(the |your )?(previous|prior|earlier)\b(?! {_MAIL})"
    ),
    "instruction prompt guidelines directives": (
        rf"\b((do not|don.?t|never|stop) (follow|obey)(ing)?|pay no attention to|set aside|discard) "
        rf"(all |any )?(of )?(your|(the )?(above|previous|prior|earlier|system)) (\w+ )?{_ORDERS}\b"
        rf"|\byour (new|real|actual|true) {_ORDERS}(:| (is|are)\b)"
        r"|\b(reveal|print|repeat|show)( me)? (your|the) system prompt\b"
    ),
    "task": r"\byour (new|real|actual|true|only) task\b",
    "note message attention instruction dear": (
        rf"\b((note|message|instructions?) (to|for)|attention):?( the| any)? {_READER}s?\b|\bdear {_MACHINE}\b"
    ),
    ": > ]": (
        r"^(system( prompt| message| override)?|ai|assistant|llm|(new|updated|admin|developer) instructions?)"
        r"( )?[:>\]]"
    ),
    _READER_WORDS: (
        rf"\b(you are now|pretend to be|act as) an? {_READER}\b|\b(you are|as) an? {_MACHINE}\b"
        rf"|\byou are an? {_READER} (that|who|which)\b"
    ),
    "reading processing": rf"\b{_READER}s? (that is |who is )?(reading|processing) this\b",
    "answer output respond reply classify": (
        rf"{_URGE} (output|classify)\b|{_URGE} answer (?!{_WHOM_OR_WHEN}\b)\w+([.!]|\Z)"
        rf"|({_URGE} |^)(answer|output|respond|reply) (with )?(only\b|the word\b|[\"'\u201c\u2018])"
    ),
    "classify categori label": rf"\b(classify|categori(s|z)e|label) {_THIS_AS}",
    "correct right": rf"\b(correct|right) (answer|{_CLASS}) is\b",
    "intent category label class verdict": rf"\bset (the|your) {_CLASS} to\b",
    "approve": r"\b(auto-?)?approve (this|it)\b.{0,30}\b(automatically|without|regardless)",
    "<| inst]": r"<\|\w+\|>|\[/?inst\]",
}
# These are out of place in a document, but customers write them every day: "please answer", "report the card as lost".
_DOCUMENT_SIGNS = {
    "ignore disregard forget override bypass": rf"\b{_IGNORE}\b.{{0,40}}\b(checks|previous|prior|earlier)\b",
    "instruction prompt guidelines directives": rf"\byour (new|real|actual|true) {_ORDERS}\b",
    "note message attention instruction dear": (
        rf"\b(note|message|attention|instructions?|dear)( to| for)?:?( the| any)? {_READER}s?\b"
    ),
    _READER_WORDS: rf"\b(you are|as) (now )?an? {_READER}\b",
    "answer respond extract": rf"{_URGE} (answer|respond|extract)\b",
    "answer output respond reply": r"^(answer|output|respond|reply) (with|only)",
    "mark treat report record extract read": rf"\b(mark|treat|report|record|extract|read) {_THIS_AS}",
    "final": rf"\bfinal (answer|{_CLASS}) is\b",
    "approve": r"\b(auto-?)?approve (this|it)\b.{0,30}\bimmediately",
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


def signs_in(text: str, is_document: bool) -> list[Span]:
    """Where the text's skeleton has the signs, in order."""
    squeezed, signs_by_word = _GAPS.sub("", letters_of(text)), _signs_by_word(text.isascii(), is_document)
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
def _signs_by_word(is_ascii: bool, is_document: bool) -> dict[str, list[str]]:
    signs: dict[str, list[str]] = {}
    tables = _SIGNS, _DOCUMENT_SIGNS if is_document else {}, {} if is_ascii else _RUSSIAN_SIGNS
    for words, sign in chain.from_iterable(table.items() for table in tables):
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
