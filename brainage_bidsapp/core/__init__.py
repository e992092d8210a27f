"""Errors, statuses, atomic writes and the store of downloaded files."""
