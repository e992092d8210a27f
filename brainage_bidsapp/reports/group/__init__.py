"""The group report: its findings, figures, tables and methods text."""
