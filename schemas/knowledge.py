"""An item of knowledge, with where it comes from."""

from hashlib import sha256
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from vouchline.schemas.chain import is_case
from vouchline.schemas.stable_names import stable_name
from vouchline.schemas.values import canonical, plain

ANY = "*"
"""The `about` of a gate that closes every tool and action."""


@stable_name("Item", by_value=True)
class Item(BaseModel):
    """One thing that an app knows. `name` says what is known, and `about` of what: the `iban` of `acme`.

    A goal is for an agent to reach, and a gate closes the tool or action that it is about.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    format: Literal[1] = 1
    kind: Literal["fact", "goal", "gate"] = "fact"
    name: str = Field(min_length=1, max_length=200)
    about: str = Field(default="", max_length=1000)
    value: Any = True
    source: Literal["outcome", "person", "specification", "derived"]
    by: str = Field(min_length=1, max_length=1000)
    """Which outcome, person or specification; or the rule by which it was derived."""
    premises: tuple[str, ...] = ()
    """The ids of the items that it was derived from. It stands only while they all do."""

    @field_validator("value")
    @classmethod
    def _as_json(cls, value: Any) -> Any:
        return plain(value)

    @field_validator("source", mode="before")
    @classmethod
    def _not_our_own(cls, source: Any) -> Any:
        if source in ("s1", "s2", "decision", "answer", "model", "system"):
            raise ValueError("the system's own answer is no source; give an outcome, a person or a specification")
        return source

    @model_validator(mode="after")
    def _sourced(self) -> Self:
        if (self.source == "derived") != bool(self.premises):
            raise ValueError("a derived item, and no other, has premises")
        if any(map(is_case, self.premises)):
            raise ValueError("a decision is no premise; give the outcome or the person that confirmed it")
        return self

    @property
    def id(self) -> str:
        """A hash of its fields, so that the same statement from the same source is one item."""
        return sha256(canonical(self.model_dump())).hexdigest()[:32]
