"""What can read a value from a text, and what is needed to write another extractor. See docs/extractors.md."""

from vouchline.processors.documents.protocol import Extractor, Marked, Reading, Wanted
from vouchline.processors.models.llm import LLM

__all__ = ["LLM", "Extractor", "Marked", "Reading", "Wanted"]
