"""A gap that can be read for one person: against controls of their age, sex and site."""

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.regression.linear_model import WLS

from brainage_bidsapp.stats.design import require
from brainage_bidsapp.stats.linear import design_matrix, encode
from brainage_bidsapp.stats.samples import size

FOLDS = 10
MIN_CONTROLS = 20
MIN_CONTROLS_PER_SITE = 10
CALIBRATED_COLUMNS = ["corrected_gap", "z_score", "corrected_gap_low", "corrected_gap_high"]


def calibrate(scans: pd.DataFrame) -> pd.DataFrame:
    """The corrected gap, z-score, 90% interval and a note for one model's scans in a cohort.

    Nobody is calibrated on any scan of their own. Sites with too few controls get NaN.
    """
    sites = scans["site"] if scans["site"].notna().any() else pd.Series("", scans.index)
    controls_at = scans["person"][scans["is_control"]].groupby(sites).nunique()
    served = sites.map(controls_at) >= MIN_CONTROLS_PER_SITE
    sample = scans.assign(site=sites)[served]
    controls = sample[sample["is_control"]]
    require(
        controls["person"].nunique() >= MIN_CONTROLS,
        f"too few controls: needs {MIN_CONTROLS}, at sites with {MIN_CONTROLS_PER_SITE} or more",
    )
    # Dealt out in order of age, so that every fold spans each site's ages.
    people = controls.sort_values(["site", "age", "person"])["person"].unique()
    fold = sample["person"].map(pd.Series(np.arange(len(people)) % FOLDS, people)).fillna(-1)
    sex = sample["sex"].map({"male": 0.5, "female": -0.5}).astype(float).fillna(0)
    blocks = {"site": encode(sample["site"]), "age": encode(sample["age"]), "sex": encode(sex)}
    parts = [
        _calibrate_fold(sample, blocks, (fold == number).to_numpy()) for number in fold.unique()
    ]
    result = pd.concat(parts).reindex(scans.index)
    outside = ~scans["age"].between(controls["age"].min(), controls["age"].max())
    result["calibration_note"] = np.select(
        [sites.isna(), ~served, result["z_score"].isna(), outside],
        [
            "no site is given",
            f"fewer than {MIN_CONTROLS_PER_SITE} controls at this site",
            "too few controls to measure the spread at this site",
            "extrapolated beyond the controls' ages",
        ],
        "",
    )
    return result


def _calibrate_fold(
    sample: pd.DataFrame, blocks: dict[str, np.ndarray], held_out: np.ndarray
) -> pd.DataFrame:
    fitted = sample["is_control"].to_numpy() & ~held_out
    controls, targets = sample[fitted], sample[held_out]
    # A term that these controls cannot determine, such as sex among women, is left out.
    _, kept = design_matrix({name: block[fitted] for name, block in blocks.items()}, len(controls))
    terms = [block for name, block in blocks.items() if len(kept[name]) == block.shape[1]]
    matrix = np.column_stack([np.ones(len(sample)), *terms])
    weight = 1 / controls.groupby(["site", "person"])["gap"].transform("size")  # one per person
    line = WLS(controls["gap"].to_numpy(), matrix[fitted], weight.to_numpy()).fit()
    leverage = ((matrix @ line.normalized_cov_params) * matrix).sum(axis=1)
    df = (weight * (1 - leverage[fitted])).groupby(controls["site"]).sum()
    variance = (weight * line.resid**2).groupby(controls["site"]).sum() / df
    variance = variance.where((df > 2) & (variance > 1e-16))
    sd = np.sqrt(targets["site"].map(variance) * (1 + leverage[held_out]))
    gap = (targets["gap"] - line.predict(matrix[held_out])).where(sd.notna())
    margin = sd * targets["site"].map(pd.Series(stats.t.ppf(0.95, df), df.index))
    values = (gap, gap / sd, gap - margin, gap + margin)
    return pd.DataFrame(dict(zip(CALIBRATED_COLUMNS, values, strict=True)))


def calibration_check(scans: pd.DataFrame) -> pd.DataFrame:
    """Per group: the share of 90% intervals that hold zero, and the slope that is left on age."""
    rows = []
    for group, sample in scans.dropna(subset="z_score").groupby("group"):
        covered = (sample["corrected_gap_low"] <= 0) & (sample["corrected_gap_high"] >= 0)
        varied = sample["age"].nunique() > 2
        slope = stats.linregress(sample["age"], sample["corrected_gap"]).slope if varied else np.nan
        rows.append(
            {"group": group, "is_control": sample["is_control"].all(), **size(sample)}
            | {"coverage": covered.mean(), "slope_on_age": slope}
            | {"mean_corrected_gap": sample["corrected_gap"].mean()}
            | {"mean_z": sample["z_score"].mean(), "sd_z": sample["z_score"].std()}
        )
    return pd.DataFrame(rows)
