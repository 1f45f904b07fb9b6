"""Reading values from text as quotes: extractors, their chain, and what makes a quote literal."""
