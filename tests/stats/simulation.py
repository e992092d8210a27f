"""Seeded cohorts with known effects, and the traps of real ones."""

import numpy as np
import pandas as pd


def simulate(people, seed, *, effect=0.0, faster=0.0, schooling=0.0, followed=0.3, models=1):
    """A row per scan and model. Only the keyword effects are real.

    The gap falls with age, and patients are older, more often men, more often at the site with
    the higher offset and more often followed up. Scans of one person are correlated.
    """
    rng = np.random.default_rng(seed)
    patient = rng.random(people) < 0.35
    persons = pd.DataFrame(
        {
            "participant_id": [f"sub-{number:05}" for number in range(people)],
            "group": np.where(patient, "AD", "CN"),
            "is_control": ~patient,
            "age": rng.normal(55 + 7 * patient, 10).clip(18, 95),
            "sex": np.where(rng.random(people) < 0.4 + 0.2 * patient, "male", "female"),
            "site": np.where(rng.random(people) < 0.4 + 0.2 * patient, "north", "south"),
            "ethnicity": rng.choice(["a", "b", "c"], people, p=[0.6, 0.25, 0.15]),
            "education": rng.integers(6, 21, people).astype(float),
        }
    )
    visits = 1 + (rng.random(people) < followed * (1 + patient / 2)) * rng.integers(1, 4, people)
    scans = persons.loc[persons.index.repeat(visits)]
    person, visit = scans.index.to_numpy(), scans.groupby(level=0).cumcount().to_numpy()
    years = visit * rng.uniform(0.8, 1.6, people)[person]
    baseline = (
        -0.3 * (scans["age"] - 55)
        + 1.5 * (scans["sex"] == "male")
        + 3 * (scans["site"] == "north")
        + effect * patient[person]
        + schooling * scans["education"]
    )
    scans = scans.assign(
        session_id=[f"ses-{number}" for number in visit],
        age=scans["age"] + years,
        cnr=rng.normal(3, 0.3, len(scans)),
        efc=rng.normal(0.55, 0.03, len(scans)),
    )

    def predicted():
        rate = (rng.normal(0, 0.3, people) + faster * patient)[person]
        noise = rng.normal(0, 4, people)[person] + rng.normal(0, 1, len(scans))
        return (scans["age"] + baseline + rate * years + noise).clip(lower=1)

    each = [scans.assign(model=f"model{k}", predicted_age=predicted()) for k in range(models)]
    return pd.concat(each, ignore_index=True)


def write_cohort(scans, folder):
    """A long participants.tsv, and a table of predictions whose path is returned."""
    folder.mkdir(parents=True, exist_ok=True)
    visit = ["participant_id", "session_id"]
    demographics = scans.drop(columns=["model", "predicted_age", "is_control", "cnr", "efc"])
    demographics.drop_duplicates(visit).to_csv(folder / "participants.tsv", sep="\t", index=False)
    path = folder / "predictions.csv"
    scans[[*visit, "model", "predicted_age", "cnr", "efc"]].to_csv(path, index=False)
    return path
