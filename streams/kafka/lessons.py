"""A lesson as a record of the topic `_lessons`."""

from vouchline.processors.protocols.decider import Lesson
from vouchline.schemas import avro
from vouchline.schemas.values import dump, parse


def encode_lesson(lesson: Lesson) -> bytes:
    """Only an answer that the first version of the schema cannot hold is written in the second."""
    fields = {"row": dump(lesson.row), "digest": dump(lesson.digest)}
    if isinstance(lesson.answer, dict | list):
        return avro.published("lesson2").encode(fields | {"answer": dump(lesson.answer)})
    return avro.published("lesson").encode(fields | {"answer": lesson.answer})


def decode_lesson(value: bytes) -> Lesson:
    """Raises ValueError if it is no lesson."""
    second = avro.published("lesson2")
    if value.startswith(second.header):
        fields = second.decode(value)
        answer = parse(fields["answer"])
    else:
        fields = avro.published("lesson").decode(value)
        answer = fields["answer"]
    return Lesson(parse(fields["row"]), answer, parse(fields["digest"]))
