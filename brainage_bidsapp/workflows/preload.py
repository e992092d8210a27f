"""Imported only by the fork server, so that each participant's process starts ready."""

from brainage_bidsapp.imaging.measures import load_parcels
from brainage_bidsapp.workflows import graph  # noqa: F401

load_parcels()
