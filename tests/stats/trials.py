"""Each test of the group level, on one simulated cohort: its estimate, interval and p."""

import pandas as pd

from brainage_bidsapp.stats.ancova import adjusted_slope, ancova
from brainage_bidsapp.stats.matching import matched_effect
from brainage_bidsapp.stats.repeats import change_per_year
from brainage_bidsapp.stats.samples import complete, controls_of, first_scans, order_visits
from tests.stats.simulation import simulate

COVARIATES = ["age", "sex", "site"]


def _contrast(scans, **options):
    return ancova(scans, "group", COVARIATES, reference="CN", **options)[1]


ANALYSES = {
    "contrast": lambda first, scans: _contrast(first),
    "contrast, robust": lambda first, scans: _contrast(first, errors="robust"),
    "contrast, all scans": lambda first, scans: _contrast(scans, errors="clustered"),
    "matched d": lambda first, scans: matched_effect(first, COVARIATES)[0],
    "factor": lambda first, scans: ancova(controls_of(first), "ethnicity", COVARIATES)[0],
    "slope": lambda first, scans: adjusted_slope(first, "education", [*COVARIATES, "group"]),
    "change": lambda first, scans: change_per_year(scans, COVARIATES)[1],
    "contrast, paper": lambda first, scans: _contrast(scans, raw_tukey=True),
}


def trials(names, seeds, people=150, **effects):
    """Per analysis, its first row of results for each seed."""
    rows = {name: [] for name in names}
    for seed in seeds:
        scans = order_visits(complete(simulate(people, seed, **effects)))
        first = first_scans(scans)
        for name in names:
            rows[name].append(ANALYSES[name](first, scans).iloc[0])
    return {name: pd.DataFrame(found) for name, found in rows.items()}
