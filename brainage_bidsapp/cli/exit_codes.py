"""Exit codes of the BIDS-App execution specification, shared by all commands."""

import argparse
import sys
from collections.abc import Callable
from typing import NoReturn

from brainage_bidsapp.core import errors

BAD_INPUT = 65
_USAGE = 64
_IO_ERROR = 74
_INTERRUPTED = 130
_CODES: dict[type, int] = {
    errors.InvalidBidsError: 16,
    errors.UnknownLevelError: 17,
    errors.NothingSelectedError: 18,
    errors.UsageError: _USAGE,
    errors.BadInputError: BAD_INPUT,
    errors.MissingInputError: 66,
    errors.OutputError: 73,
    errors.TemporaryError: 75,
    errors.BrainAgeError: 1,
    OSError: _IO_ERROR,
}


class Parser(argparse.ArgumentParser):
    """The specification reserves argparse's own code for wrong usage, 2."""

    def error(self, message: str) -> NoReturn:
        self.exit(_USAGE, f"{self.prog}: error: {message}\nSee {self.prog} --help.\n")


def exit_code_of(command: Callable[[], int]) -> int:
    """Run a command, turning each expected failure into a plain message and its code."""
    try:
        return command()
    except (errors.BrainAgeError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return next(_CODES[kind] for kind in type(error).__mro__ if kind in _CODES)
    except KeyboardInterrupt:
        print("Interrupted. Finished results are kept; run again to resume.", file=sys.stderr)
        return _INTERRUPTED
