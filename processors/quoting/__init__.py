"""Facts that are read from a text as quotes, and the rules that make a quote literal."""
