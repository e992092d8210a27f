"""What training gives, whatever the architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False)
class TrainedModel:
    name: str
    tuned_for: str
    ages_years: pd.Series  # of the held-out people
    knows: pd.DataFrame  # the people whom it was fitted or tuned to
    save_weights: Callable[[Path], None]
    entries: dict[str, Any]  # of the manifest, that only this architecture has


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    models: list[TrainedModel]  # the one tuned for accuracy first
    tables: dict[str, pd.DataFrame]
    facts: dict[str, Any]  # the settings with their defaults worked out, for the methods text
    cautions: list[str] = field(default_factory=list)
