"""Figures and self-contained pages, from tables and images."""
