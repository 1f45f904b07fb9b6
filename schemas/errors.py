"""Every error that Vouchline raises on purpose."""


class VouchlineError(Exception):
    """The base of every error that Vouchline raises on purpose. Its message is written for a person."""


class CatalogError(VouchlineError):
    """An app's declarations are faulty. The message names the function, question or argument at fault."""


class InvalidEvent(VouchlineError):
    """An event, a label or an item of knowledge cannot be read. On Kafka, such an event becomes a dead letter."""


class Unavailable(VouchlineError):
    """A service that we need does not answer. Nothing is wrong with the input, so it can be tried again."""


class Abstain(VouchlineError):
    """Raise it in a fact, check or rule that has no result to give. The message becomes the reason."""


class Refuse(VouchlineError):
    """Raise it in a check, in place of returning False, to fail with a reason of your own: the message."""
