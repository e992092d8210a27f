"""Imported only by the fork server, so that each participant's process starts ready."""

import gc

from brainage_bidsapp.imaging.measures import load_parcels
from brainage_bidsapp.workflows import graph  # noqa: F401

load_parcels()
gc.freeze()  # or each child's collector would walk, and so copy, all that the libraries hold
