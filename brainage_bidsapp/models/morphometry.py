"""The built-in model: ridge regression on tissue measures in cells of 8 mm."""

from pathlib import Path

import numpy as np

from brainage_bidsapp.imaging.volume import read_volume
from brainage_bidsapp.models.linear import Weights
from brainage_bidsapp.models.record import (
    Explanation,
    Model,
    Prediction,
    Preparation,
    Prepared,
    Runtime,
)

WEIGHTS = Path(__file__).with_name("data") / "morphometry.npz"
FAR_SDS = 5  # for a region's mean of one quantity
_NOT_TEXTURE = ("tissue", "white", "solid", "expansion")


def read_cells(path: Path) -> np.ndarray:
    """Return the model's input from a scan's stored cells image."""
    from brainage_bidsapp.imaging.cells import as_row

    return model_input(as_row(read_volume(path)))


def model_input(row: np.ndarray) -> np.ndarray:
    """Return a row of cell means with each texture quantity replaced by its square root.

    Sharpness and noise scale those quantities, and their roots vary more alike between scanners.
    """
    from brainage_bidsapp.imaging.measures import QUANTITIES

    by_quantity = row.reshape(len(QUANTITIES), -1).copy()
    is_texture = [name not in _NOT_TEXTURE for name in QUANTITIES]
    by_quantity[is_texture] = np.sqrt(by_quantity[is_texture])
    return by_quantity.ravel()


def _predict(prepared: Prepared, runtime: Runtime) -> Prediction:
    return Weights.load(WEIGHTS).predict(read_cells(prepared.path), far_sds=FAR_SDS)


MODEL = Model(
    name="morphometry",
    summary=(
        "The built-in ridge regression was applied to tissue measures in cells of 8 mm, averaged "
        "over both hemispheres."
    ),
    citation=(
        "The brainage-bidsapp developers (2027). The morphometry model, version 3. Trained on IXI "
        "(brain-development.org/ixi-dataset) and on OpenNeuro ds000011 and ds002748."
    ),
    licence="CC BY-SA 3.0, as the IXI data",
    training_ages_years=(19, 86),
    training_cohorts="555 adults of IXI, ds002748 and ds000011",
    preparation=Preparation.CELLS,
    algorithm="Ridge regression",
    method_version=3,
    explanation=Explanation.MORPHOMETRY,
    training_data_sets=("IXI", "ds002748", "ds000011"),
    predict=_predict,
    packaged_files=(WEIGHTS,),
)
