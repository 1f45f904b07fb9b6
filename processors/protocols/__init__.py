"""The interfaces that deciders and extractors implement."""
