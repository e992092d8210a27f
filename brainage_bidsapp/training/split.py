"""Who is trained on, who tests accuracy, and who is matched with whom."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from brainage_bidsapp.core.errors import BadInputError
from brainage_bidsapp.stats import matching
from brainage_bidsapp.stats.design import UnsupportedError, require
from brainage_bidsapp.stats.samples import comparisons

MIN_TRAINING, MIN_TEST = 15, 5
CHOOSING, REPORTING = "choosing", "reporting"
_MAX_TEST = 1000
_TEST_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Comparison:
    """One cohort's patients of one group or condition, in pairs with their controls."""

    cohort: str
    group: str
    patients: np.ndarray  # labels in the index of the people
    controls: np.ndarray
    balance: pd.DataFrame

    def within(self, people: pd.Index) -> "Comparison":
        """The pairs of whom both are among these people."""
        both = np.isin(self.patients, people) & np.isin(self.controls, people)
        return replace(self, patients=self.patients[both], controls=self.controls[both])


@dataclass(frozen=True, kw_only=True, eq=False)
class Split:
    people: pd.DataFrame  # a row each, with ``role`` and ``half``
    comparisons: list[Comparison]
    cautions: list[str]

    @property
    def training(self) -> pd.DataFrame:
        return self.people[self.people["role"] == "training"]

    @property
    def held_out(self) -> pd.DataFrame:
        return self.people[self.people["role"] != "training"]


def split_people(
    people: pd.DataFrame, *, conditions: Sequence[str], match_on: Sequence[str], seed: int
) -> Split:
    """Takes a row per person. Nothing here looks at a brain, so no model can be favoured."""
    random = np.random.default_rng(seed)
    controls = people.index[people["is_control"]]
    if (spare := len(controls) - MIN_TRAINING - MIN_TEST) < 0:
        raise BadInputError(
            f"Too few controls: {len(controls)} of {len(people)} usable people. Training needs "
            f"at least {MIN_TRAINING + MIN_TEST}, and more to match with patients. Check "
            "--control-label and --conditions, or add healthy people with --cohort."
        )
    matched, cautions = _match(people, conditions, match_on)
    if len(wanted := _controls_in(matched)) > (allowed := min(len(controls) // 2, spare)):
        offered = people.index.isin(random.choice(wanted, allowed, replace=False))
        matched, cautions = _match(people, conditions, match_on, offered)
        cautions.append(
            f"The patients could use {len(wanted)} of the {len(controls)} controls as matches, but "
            f"were given {allowed}, to leave enough to train on. Add controls with --cohort."
        )
    ages = people["age"][controls.difference(_controls_in(matched))]
    count = int(np.clip(round(_TEST_SHARE * len(ages)), MIN_TEST, _MAX_TEST))
    # One from each band of age, so that a small test set spans them all.
    bands = np.array_split(ages.sort_values(kind="stable").index.to_numpy(), count)
    role = pd.Series(np.where(people["is_control"], "matched", "patient"), people.index, object)
    role[ages.index] = "training"
    role[[random.choice(band) for band in bands]] = "test"
    if people["age"][role == "training"].nunique() < 3:
        raise BadInputError("The controls have fewer than three different ages to learn from.")
    half = pd.Series(_halves(matched, random), dtype=object).reindex(people.index, fill_value="")
    return Split(people=people.assign(role=role, half=half), comparisons=matched, cautions=cautions)


def _samples(
    people: pd.DataFrame, conditions: Sequence[str]
) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for _, compared in comparisons(people, conditions):
        for cohort, rows in compared.groupby("cohort"):
            for group in sorted(rows["group"][~rows["is_control"]].unique()):
                yield cohort, group, rows[rows["is_control"] | (rows["group"] == group)]


def _match(
    people: pd.DataFrame,
    conditions: Sequence[str],
    match_on: Sequence[str],
    offered: np.ndarray | bool = True,
) -> tuple[list[Comparison], list[str]]:
    """Conditions share controls, as each is matched apart."""
    matched, cautions = [], []
    for cohort, group, sample in _samples(people[~people["is_control"] | offered], conditions):
        try:
            pairs = matching.match_pairs(sample, match_on)
            require(len(pairs) >= matching.MIN_PAIRS, f"only {len(pairs)} patients found a match")
        except UnsupportedError as error:
            cautions.append(f"There is no effect size for {group} in {cohort}: {error}.")
            continue
        balance = matching.balance(sample, pairs, match_on)
        patients, controls = pairs.to_numpy().T
        matched.append(Comparison(cohort, group, patients, controls, balance))
    return matched, cautions


def _controls_in(matched: list[Comparison]) -> list[int]:
    return sorted({control for comparison in matched for control in comparison.controls})


def _halves(matched: list[Comparison], random: np.random.Generator) -> dict[int, str]:
    """Deal pairs out in turn. Someone who is in several keeps the half that they got first.

    Rare conditions go first, as a pair whose two people end up apart serves neither half.
    """
    halves: dict[int, str] = {}
    for comparison in sorted(matched, key=lambda comparison: len(comparison.patients)):
        pairs = random.permutation(np.column_stack([comparison.patients, comparison.controls]))
        counts = {REPORTING: 0, CHOOSING: 0}
        for pair in sorted(pairs.tolist(), key=halves.keys().isdisjoint):
            if len(taken := {halves[person] for person in pair if person in halves}) < 2:
                half = taken.pop() if taken else min(counts, key=counts.__getitem__)
                halves |= dict.fromkeys(pair, half)
                counts[half] += 1
    return halves
