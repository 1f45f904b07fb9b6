"""Every error that Vouchline raises on purpose."""


class VouchlineError(Exception):
    """The root of our errors. Its message is written for a person."""


class CatalogError(VouchlineError):
    """An app is faulty."""


class InvalidEvent(VouchlineError):
    """An event or a label cannot be read."""


class Unavailable(VouchlineError):
    """A service that we need does not answer. Nothing is wrong with the input, so it can be tried again."""


class Abstain(VouchlineError):
    """Raised by a part of an app that has no result. The message becomes the reason."""


class Refuse(VouchlineError):
    """Raised by a check that fails, in place of returning False. The message becomes the reason."""
