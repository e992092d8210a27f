"""Stand-in growth curves with invented coefficients, and people drawn from them."""

import numpy as np
import pandas as pd

from brainage_bidsapp.stats.centile_curves import Chart, Predictor, days_since_conception

_TYPICAL_ML = {"GMV": 500, "WMV": 450, "sGMV": 60, "Ventricles": 20}


def stand_in_chart(typical_ml=500, nu=1.5):
    common = {"versions": {}, "study_sd": 0.1}
    mu = Predictor(
        intercept=np.log(typical_ml / 10) + 1, male=0.1, age_terms=((1, -0.1),), **common
    )
    sigma = Predictor(intercept=-2.4, male=0, age_terms=(), **common)
    return Chart(mu=mu, sigma=sigma, nu=nu)


def stand_in_charts():
    return {name: stand_in_chart(ml) for name, ml in _TYPICAL_ML.items()}


def people(count, chart, offsets=(0, 0), seed=0, **columns):
    """Each with the centile that their volume was drawn at."""
    random = np.random.default_rng(seed)
    ids = [f"sub-{seed}x{number}" for number in range(count)]
    rows = pd.DataFrame({"participant_id": ids, "person": ids, "drawn": random.random(count)})
    rows = rows.assign(
        age=random.uniform(20, 80, count), sex=random.choice(["male", "female"], count)
    )
    defaults = {"cohort": "a", "session_id": "", "site": np.nan, "group": "CN", "is_control": True}
    defaults |= {"phenotype": "GMV", "measured_by": "FreeSurfer", "version": "", "reason": ""}
    rows = rows.assign(**defaults | columns, age_days=days_since_conception(rows["age"]))
    return rows.assign(volume_mm3=chart.distribution(rows, offsets).ppf(rows["drawn"]))
