"""The kinds of answer that a question's type can declare. Each kind is a subclass of `AnswerType`.

To add a kind, subclass `AnswerType`, override what differs, and teach `answer_type` its type hint.
"""

from vouchline.schemas.answers.base import AnswerType
from vouchline.schemas.answers.hints import Scale, answer_type, quoted_type
from vouchline.schemas.answers.spans import SpanType
from vouchline.schemas.answers.text import TextType

__all__ = ["AnswerType", "Scale", "SpanType", "TextType", "answer_type", "quoted_type"]
