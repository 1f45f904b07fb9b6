"""What a head tells the risk gate about an input, so that the gate can compare it with other recent inputs."""

from typing import TypedDict


class Sighting(TypedDict):
    """It travels with its case to the risk gate, and is left out of the trace."""

    model: str
    """The head's fingerprint. Only the sightings of one model can be compared."""
    vector: str
    """The input's point, as base64 of little-endian float16."""
    odds: float
    """The log of the proposal's `novelty`."""
    nearest: list[float]
    """The likeness of the nearest labelled cases, from the nearest on. For unit vectors, likeness is the cosine."""
    signals: list[float]
    """How reliable the head's scores are, and how those cases lie."""
    option: str
    """The proposed option, as JSON."""
    usual: float
    """The share of the examples that have this option. It is 0 for one that only labels have taught."""
    examples: int
    reach: float
    """The likeness from which two inputs may share a theme."""
    weights: list[float] | None
    """What the rehearsal found. With none, the ring has no say in the case's risk."""
