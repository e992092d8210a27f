"""Users' files: BIDS scans, tables, and the names and formats of our derivatives."""
