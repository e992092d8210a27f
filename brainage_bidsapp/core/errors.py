"""Expected failures. Each message is written for the user and names the cause."""


class BrainAgeError(Exception):
    """A failure that is reported as a plain message, without a traceback."""


class UsageError(BrainAgeError):
    """The options contradict each other or name something unknown."""


class UnknownLevelError(UsageError):
    """The analysis level is not one of ours."""


class InvalidBidsError(BrainAgeError):
    """The input folder is not a BIDS data set."""


class NothingSelectedError(BrainAgeError):
    """The labels and filters match nothing."""


class BadInputError(BrainAgeError):
    """An input was read, but its content cannot be used."""


class UnusableScanError(BadInputError):
    """One scan cannot give an age. The message becomes the reason in its result."""


class MissingInputError(BrainAgeError):
    """An input is absent or unreadable."""


class OutputError(BrainAgeError):
    """The output location cannot be created or written."""


class TemporaryError(BrainAgeError):
    """Trying again later may work."""
