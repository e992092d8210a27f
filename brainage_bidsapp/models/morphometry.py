"""The built-in model: ridge regression on regional tissue measures."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from brainage_bidsapp.core.atomic import atomic_path
from brainage_bidsapp.core.errors import UnusableScanError
from brainage_bidsapp.dataset.tsv import number, read_tsv
from brainage_bidsapp.models.record import Model, Prediction, Preparation, Prepared, Runtime

WEIGHTS = Path(__file__).with_name("data") / "morphometry.npz"
_FAR_SPREADS = 7


@dataclass(frozen=True, kw_only=True)
class Weights:
    """Plain arrays. Age is the intercept plus the coefficients times the standardised measures."""

    names: np.ndarray
    means: np.ndarray
    spreads: np.ndarray
    coefficients: np.ndarray
    intercept_years: float
    half_interval_years: float = np.nan

    def ages_years(self, measures: np.ndarray) -> np.ndarray:
        return (measures - self.means) / self.spreads @ self.coefficients + self.intercept_years

    def save(self, path: Path) -> None:
        with atomic_path(path) as draft:
            np.savez_compressed(draft, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "Weights":
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**{field.name: arrays[field.name][()] for field in fields(cls)})


def predict_from_measures(measures: Mapping[str, float], weights: Weights) -> Prediction:
    values = np.array([measures.get(name, np.nan) for name in weights.names])
    if not np.isfinite(values).all():
        raise UnusableScanError(f"The measure {weights.names[~np.isfinite(values)][0]} is missing.")
    age = float(weights.ages_years(values))
    distances = (values - weights.means) / weights.spreads
    farthest = np.abs(distances).argmax()
    warning = (
        f"The scan is unlike the training data: {weights.names[farthest]} is "
        f"{distances[farthest]:+.0f} standard deviations from their mean."
    )
    return Prediction(
        age_years=age,
        interval_years=(age - weights.half_interval_years, age + weights.half_interval_years),
        warnings=(warning,) if abs(distances[farthest]) > _FAR_SPREADS else (),
    )


def read_measures(path: Path) -> dict[str, float]:
    return {name: number(cell) for name, cell in read_tsv(path)[0].items()}


def _predict(prepared: Prepared, runtime: Runtime) -> Prediction:
    return predict_from_measures(read_measures(prepared.path), Weights.load(WEIGHTS))


MODEL = Model(
    name="morphometry",
    summary=(
        "The built-in ridge regression was applied to tissue measures in the regions of the "
        "CerebrA atlas (Manera et al. 2020, doi:10.1038/s41597-020-0557-9)."
    ),
    citation="brainage-bidsapp; trained on IXI (brain-development.org/ixi-dataset) and OpenNeuro",
    licence="CC BY-SA 3.0, as the IXI data",
    training_ages_years=(19, 82),
    training_cohorts="224 adults of IXI, ds002748 and ds000011",
    preparation=Preparation.MEASURES,
    method_version=1,
    predict=_predict,
    packaged_files=(WEIGHTS,),
    linear_weights=functools.partial(Weights.load, WEIGHTS),
)
