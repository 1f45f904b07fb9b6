"""What can read a value from a text, and what is needed to write another extractor. See docs/extractors.md."""

from vouchline.processors.documents.passages import Passages
from vouchline.processors.documents.protocol import Extractor, Reading, Wanted
from vouchline.processors.documents.sections import Retriever
from vouchline.processors.documents.spans import FittedSpanModel, SpanModel
from vouchline.processors.documents.tagger import Tagger

__all__ = [
    "Extractor",
    "FittedSpanModel",
    "Passages",
    "Reading",
    "Retriever",
    "SpanModel",
    "Tagger",
    "Wanted",
]
