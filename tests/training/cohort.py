"""A simulated cohort on the mechanism of Schulz, Siegel and Ritter (2025).

Disease moves a global factor, which also follows age but varies much between people. Age shows
more cleanly in a few local features, which disease leaves alone.
"""

import numpy as np
import pandas as pd

from brainage_bidsapp.training.split import split_people
from brainage_bidsapp.training.sweep import standardise
from tests.scans import new_dataset


def simulate(people, seed, *, features=40, conditions=1, prevalence=0.25, effect_sd=0.8, missing=0):
    """The participants and their features. Conditions are drawn apart, so they overlap."""
    random = np.random.default_rng(seed)
    age = random.uniform(45, 80, people)
    ageing = (age - age.mean()) / age.std()
    chances = prevalence * (1 + 0.2 * ageing)  # patients are older, so matching has work to do
    ill = random.random((people, conditions)) < chances[:, None]
    atrophy = 0.7 * ageing + random.normal(size=people) + effect_sd * ill.any(axis=1)
    local = max(features // 10, 1)
    values = random.normal(size=(people, features))
    values[:, local:] -= 0.7 * atrophy[:, None]
    values[:, :local] += 2 * ageing[:, None] / np.sqrt(local)
    values = 1000 + 50 * values
    values[random.random(values.shape) < missing] = np.nan
    ids = pd.Index([f"sub-{number:05}" for number in range(people)], name="participant_id")
    participants = pd.DataFrame(
        {"age": age.round(1), "sex": random.choice(["M", "F"], people)}
        | {f"condition{number}": ill[:, number].astype(int) for number in range(conditions)},
        ids,
    )
    names = [f"{'local' if column < local else 'global'}_{column}" for column in range(features)]
    return participants, pd.DataFrame(values.round(2), ids, names)


def write_cohort(folder, participants, features):
    """The options that train on it."""
    participants.to_csv(new_dataset(folder) / "participants.tsv", sep="\t", na_rep="n/a")
    features.to_csv(folder / "features.csv")
    conditions = list(participants.filter(like="condition"))
    return [
        "--features",
        folder / "features.csv",
        *["--conditions"] * bool(conditions),
        *conditions,
    ]


def split_of(participants, seed=0):
    conditions = list(participants.filter(like="condition"))
    is_control = ~participants[conditions].any(axis=1)
    people = participants.assign(
        cohort="simulated",
        person=participants.index,
        is_control=is_control,
        group=pd.Series("control", participants.index).where(is_control),
    )
    return split_people(
        people.reset_index(), conditions=conditions, match_on=["age", "sex"], seed=seed
    )


def standardised(features, split):
    values = features.to_numpy()
    return standardise(list(features), values[split.training.index], values[split.held_out.index])
