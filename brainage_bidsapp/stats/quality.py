"""Image quality: whether it explains error, and which scans stand out."""

import numpy as np
import pandas as pd
from scipy import stats

from brainage_bidsapp.stats.ancova import adjusted_slope
from brainage_bidsapp.stats.design import Errors, require

METRICS = {"cnr": -1, "efc": 1}  # the direction in which each gets worse
MIN_SCANS = 10
OUTLIER_Z = 3.5


def quality_against_error(
    controls: pd.DataFrame, metric: str, errors: Errors = "classical"
) -> pd.DataFrame:
    """Spearman's rho with the absolute gap, and the slope adjusted for age and the other metric."""
    sample = controls.dropna(subset=metric).assign(error=controls["gap"].abs())
    require(len(sample) >= MIN_SCANS, f"fewer than {MIN_SCANS} controls have a value of {metric}")
    covariates = ["age", *METRICS, "cohort"]
    slope = adjusted_slope(sample, metric, covariates, outcome="error", errors=errors)
    rho = stats.spearmanr(sample[metric], sample["error"])
    # Spearman's test cannot allow for repeated scans.
    p = np.nan if errors == "clustered" else rho.pvalue
    return slope.assign(spearman_rho=rho.statistic, spearman_p=p)


def quality_outliers(scans: pd.DataFrame) -> pd.DataFrame:
    """Scans far on the bad side of their site's median, in SDs estimated from the median deviation.

    Takes a row per scan.
    """
    found = []
    for metric, worse in METRICS.items():
        site = scans.groupby(["cohort", "site"], dropna=False).ngroup()
        values = scans[metric].groupby(site)
        deviation = scans[metric] - values.transform("median")
        sd = deviation.abs().groupby(site).transform("median") / stats.norm.ppf(0.75)
        rows = scans[["cohort", "participant_id", "session_id", "source"]].assign(
            metric=metric, n=values.transform("count"), value=scans[metric], robust_z=deviation / sd
        )
        found.append(
            rows[(rows["n"] >= MIN_SCANS) & (sd > 0) & (worse * deviation > OUTLIER_Z * sd)]
        )
    return pd.concat(found, ignore_index=True)
