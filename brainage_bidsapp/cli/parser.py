"""The options of ``brainage-bidsapp`` that all levels share."""

import argparse
import re
from pathlib import Path

from brainage_bidsapp import __version__
from brainage_bidsapp.cli import descriptor, group, participant, train
from brainage_bidsapp.cli.exit_codes import Parser
from brainage_bidsapp.core.errors import NothingSelectedError, UsageError

LEVELS = {
    "participant": participant,
    "subject": participant,
    "group": group,
    "dataset": group,
    "train": train,
}
_LABEL = re.compile(r"[A-Za-z0-9+]+")


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="brainage-bidsapp",
        usage="%(prog)s BIDS_DIR OUTPUT_DIR {participant,group,train} [options]",
        description="Brain ages from raw T1-weighted MRI, and statistics on them. "
        "Options may be spelled with hyphens or underscores.",
        allow_abbrev=False,  # a script's abbreviation would break when an option is added
    )
    parser.add_argument("bids_dir", type=Path, metavar="BIDS_DIR", help="the data set; only read")
    parser.add_argument("output_dir", type=Path, metavar="OUTPUT_DIR", help="where results go")
    parser.add_argument(
        "analysis_level",
        metavar="LEVEL",
        help="participant (or subject): scans to ages; group (or dataset): ages to statistics; "
        "train: a cohort to a model of its own",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    descriptor.add_option(parser, levels=LEVELS)
    parser.add_argument("-v", "--verbose", action="count", default=0, help="show the whole log")
    parser.add_argument("--notrack", action="store_true", help="accepted; nothing is ever tracked")
    selection = parser.add_argument_group("selection")
    for flags, prefix in (
        (("--participant-label",), "sub"),
        (("--session-label", "--session-id"), "ses"),
    ):
        selection.add_argument(
            *flags,
            nargs="+",
            action="extend",
            default=[],
            metavar="LABEL",
            help=f"with or without {prefix}-, or a file with one label per line (default: all)",
        )
    participant.add_options(parser)
    group.add_options(parser)
    train.add_options(parser)
    return parser


def with_hyphens(words: list[str]) -> list[str]:
    """``--participant_label=a_b`` becomes ``--participant-label=a_b``."""
    return [re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word) for word in words]


def read_labels(entries: list[str], prefix: str) -> list[str]:
    """Each label once and without its prefix."""
    words: list[str] = []
    for entry in entries:
        # A bare label stays a label, even beside a file of that name.
        if not _LABEL.fullmatch(entry.removeprefix(f"{prefix}-")) and Path(entry).is_file():
            words += _listed(Path(entry))
        else:
            words.append(entry)
    labels = [
        part.removeprefix(f"{prefix}-").removesuffix("/")
        for word in words
        for part in word.split(",")
        if part
    ]
    for label in labels:
        if not _LABEL.fullmatch(label):
            raise UsageError(
                f"{label[:60]!r} is neither a label (letters, digits and +) nor a file of labels."
            )
    if entries and not labels:  # no labels would mean everyone
        raise NothingSelectedError(f"There is no label in {' '.join(map(repr, entries))}.")
    return list(dict.fromkeys(labels))


def _listed(path: Path) -> list[str]:
    """The column under a header such as participant_id, or else every word in the file."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace('"', "")
    rows = [re.split(r"[\t,;]", line) for line in text.splitlines()]
    for top, row in enumerate(rows):
        for column, cell in enumerate(row):
            if re.fullmatch(r"(participant|session)[ _-]?id", cell.strip(), re.IGNORECASE):
                return [below[column].strip() for below in rows[top + 1 :] if len(below) > column]
    return text.split()
