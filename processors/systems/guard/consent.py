"""Whether an English message says yes. In doubt it counts as no, which only costs the agent another question."""

import re

_YES = re.compile(
    r"\b(yes|yeah|yep|yup|go ahead|go for it|please do(?=\W*$|,| so\b| that)|let's do (it|that|this)|sounds good"
    r"|(i|we)('d like to| would like to| want to| can| do)? (confirm|approve|agree|proceed)"
    r"|that('s| is) (all )?(correct|right|fine))\b"
    r"|(^\W*|, |\b(please|let's|you can|you may|just) )(proceed|do it)\b"
    r"|^\W*(ok(ay)?|sure|correct|absolutely|agreed|confirm(ed)?|approved?)(\W+(please|thanks|thank you))?\W*$"
)
"""Ways to say yes."""
_DENIED = re.compile(r"\b(no|not|never|cannot|before|whether|said|says?)\b|n't\b")
"""Words that negate or only report a yes that follows them."""
_CONDITION = re.compile(
    r"\b(if|unless|until|but|except|provided(?= that| it| the| you| there)|assuming|tomorrow|later"
    r"|(once|after|when) (i|we|you|it|the|my))\b"
)
"""Words that make a yes in the same sentence conditional."""
_HELD_BACK = re.compile(
    r"^\W*(no|nope|stop)\b|\b(hold (off|on)|not yet|never ?mind|on second thoughts?|let me think|actually,? no)\b"
    r"|\b(only (if|when|after|once)|as long as|on (the )?condition|but first)\b"
    r"|\bbefore (that|(you|we|i) (do|proceed|go ahead|confirm)|proceeding|confirming)\b"
    r"|(^|[.,!] |\b(but|please) )(wait|stop|no(?=[.,!]|$))\b"
    r"|(^|[.,!] |\b(but|please) )(do not|don't)\b(?! (worry|forget|hesitate))"
    r"|\b(not|don't) (want (you )?to )?(proceed|go ahead|do (it|that)|confirm|approve|agree)\b"
)
"""Phrases that take back a yes, wherever in the message they stand."""
_COURTESY = re.compile(
    r"\b(no (problem|worries|other|more)|no, that('s| is) (all|it|everything)"
    r"|if (possible|you (can|could|would)(?=[.,!]))"
    r"|(let me know|tell me) (if|when|once))\b"
)
"""These look like a no or a condition, and are neither."""
_SENTENCE = re.compile(r"(?<=[.!?])\s+|\n|,? and (?=(?:can|could|would|will) you)")


def agrees(text: str) -> bool:
    """Whether a sentence says yes and is no question, denial or condition, and nothing else takes that back."""
    text = _COURTESY.sub("fine", text.lower().replace("\u2019", "'"))
    return not _HELD_BACK.search(text) and any(map(_says_yes, _SENTENCE.split(text)))


def _says_yes(sentence: str) -> bool:
    yes = _YES.search(sentence)
    if not yes or "?" in sentence:
        return False
    return not (_DENIED.search(sentence, 0, yes.end()) or _CONDITION.search(sentence))
