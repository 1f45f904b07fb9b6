"""What can read a value from a text, and what is needed to write another extractor. See docs/extractors.md."""

from vouchline.processors.documents.passages import Passages
from vouchline.processors.documents.protocol import Extractor, Marked, Reading, Wanted
from vouchline.processors.documents.sections import Retriever
from vouchline.processors.documents.spans import FittedSpanModel, SpanModel
from vouchline.processors.documents.tagger import Tagger
from vouchline.processors.models.llm import LLM

__all__ = [
    "LLM",
    "Extractor",
    "FittedSpanModel",
    "Marked",
    "Passages",
    "Reading",
    "Retriever",
    "SpanModel",
    "Tagger",
    "Wanted",
]
