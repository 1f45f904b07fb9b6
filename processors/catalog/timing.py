"""What an app declares about time: a review's terms, a question's deadline, and the retries of a part."""

from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from vouchline.processors.catalog.approval import Approval
from vouchline.schemas.errors import CatalogError
from vouchline.schemas.stable_names import stable_name

LONGEST = timedelta(days=3650)

_MILLISECOND = timedelta(milliseconds=1)


class ReviewTerms(NamedTuple):
    """How a question is put to a person. The default is in wire form."""

    priority: str | float | None = None
    """A number, or the field or fact that holds it."""
    within: int | None = None
    """The milliseconds after which it is overdue."""
    otherwise: Any = None
    approval: Approval | None = None

    @property
    def condition(self) -> tuple[str, ...]:
        """The part that says whether a case needs approval, if there is one."""
        return (self.approval.when,) if self.approval and self.approval.when else ()

    @property
    def reads(self) -> tuple[str, ...]:
        return (self.priority,) if isinstance(self.priority, str) else ()


class Deadline(NamedTuple):
    within: int
    """In milliseconds, from when the case is taken up."""
    otherwise: Any


def milliseconds(span: timedelta, where: str) -> int:
    """Raises CatalogError, naming the argument as `where`, unless `span` is a length of time that a timer can have."""
    if not (isinstance(span, timedelta) and _MILLISECOND <= span <= LONGEST):
        raise CatalogError(f"{where} must be a timedelta from a millisecond to {LONGEST.days:,} days, not {span!r}")
    return span // _MILLISECOND


@stable_name("Retry")
@dataclass(frozen=True)
class Retry:
    """How a recorded part is tried again while its service is down. See docs/guides/survive-an-outage.md.

    Attributes:
        within: For how long a case waits, from its first failure. After that the part has no result.
        delay: The wait before the second try. It doubles with each try.
        max_delay: The longest wait between two tries.
        on: The exceptions that are worth another try. A timeout always is, and `Abstain` and `Refuse` never are.
        break_after: After so many cases in a row have failed, a worker stops calling the part, but for a trial call
            now and then. None never stops.

    Raises:
        CatalogError: An argument is out of range.
    """

    within: timedelta = timedelta(minutes=10)
    _: KW_ONLY
    delay: timedelta = timedelta(seconds=1)
    max_delay: timedelta = timedelta(seconds=10)
    on: type[Exception] | tuple[type[Exception], ...] = Exception
    break_after: int | None = 5

    def __post_init__(self) -> None:
        for name in ("within", "delay", "max_delay"):
            milliseconds(getattr(self, name), f"{name}= of Retry")
        if self.delay > self.max_delay:
            raise CatalogError(f"delay= of Retry is longer than its max_delay=, which is {self.max_delay}")
        errors = self.on if isinstance(self.on, tuple) else (self.on,)
        if not all(isinstance(error, type) and issubclass(error, Exception) for error in errors):
            raise CatalogError(f"on= of Retry must be a class of exception, or a tuple of those, not {self.on!r}")
        if not (self.break_after is None or (type(self.break_after) is int and self.break_after > 0)):
            raise CatalogError(
                f"break_after= of Retry must be a whole number over 0, or None, not {self.break_after!r}"
            )
