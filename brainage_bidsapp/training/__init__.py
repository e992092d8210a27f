"""Fitting of age models."""
