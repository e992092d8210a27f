"""From rows of predictions to the samples that are analysed."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from brainage_bidsapp.core.errors import UsageError

PERSON = ["model", "cohort", "person"]
_DEFAULTS = {"cohort": "cohort", "model": "model", "session_id": "", "source": ""}


def complete(predictions: pd.DataFrame) -> pd.DataFrame:
    """Add the gap and the optional columns, and sort, so that no result depends on row order.

    Needs ``participant_id``, ``age`` and ``predicted_age``. A ``group`` column needs
    ``is_control`` beside it; without either, everyone is a control.
    """
    if "group" in predictions and "is_control" not in predictions:
        raise ValueError("A group column needs an is_control column, to say who the controls are.")
    scans = predictions.copy()
    for name, default in _DEFAULTS.items():
        scans[name] = scans[name].fillna(default).astype(str) if name in scans else default
    scans["person"] = scans.get("person", scans["participant_id"]).astype(str)
    scans["is_control"] = scans.get("is_control", True)
    scans["trained_on"] = scans.get("trained_on", False)
    scans["group"] = scans.get("group", np.where(scans["is_control"], "control", "patient"))
    for name in ("sex", "site", "time_years", "cnr", "efc"):
        scans[name] = scans.get(name, np.nan)
    scans["site"] = scans["site"].map(str, na_action="ignore")  # even numbered sites are labels
    scans["gap"] = scans["predicted_age"] - scans["age"]
    key = [*PERSON, "participant_id", "session_id", "source"]
    if scans.duplicated(key).any():
        raise ValueError(f"Rows repeat the same {', '.join(key)}.")
    return scans.sort_values(key, ignore_index=True)


def check_baseline(baseline_session: str | None, scans: pd.DataFrame) -> None:
    sessions = sorted(set(scans["session_id"]) - {""})
    if baseline_session and baseline_session not in sessions:
        raise UsageError(
            f"No scan is from {baseline_session}. "
            f"The sessions are: {', '.join(sessions[:20]) or 'none'}."
        )


def order_visits(scans: pd.DataFrame, baseline_session: str | None = None) -> pd.DataFrame:
    """Add ``visit`` (0 is the first) and ``years`` since it, by time, age, then baseline session.

    Scans that none of these can tell apart share a visit number: a label's spelling is no order.
    """
    person = scans.groupby(PERSON).ngroup()
    dated = scans["time_years"].notna().groupby(person).transform("all")
    clock = scans["time_years"].where(dated, scans["age"])
    order = [person, clock, scans["age"], scans["session_id"] != baseline_session]
    rank = scans.groupby([key.to_numpy() for key in order]).ngroup()
    return scans.assign(
        visit=rank - rank.groupby(person).transform("min"),
        years=clock - clock.groupby(person).transform("min"),
        tied=False,  # whether the row is a mean of several scans
    )


def first_scans(scans: pd.DataFrame) -> pd.DataFrame:
    """One row per person and model: the earliest scan, or the mean of scans tied for that."""
    first = scans[scans["visit"] == 0]
    # A mean never mixes sites or groups.
    first = first.sort_values([*PERSON, "site", "group"], kind="stable")
    tied = first.groupby([*PERSON, "site", "group"], dropna=False)
    means = tied[["predicted_age", "gap", "cnr", "efc"]].transform("mean")
    return first.assign(**means, tied=tied["gap"].transform("size") > 1).drop_duplicates(PERSON)


def controls_of(scans: pd.DataFrame) -> pd.DataFrame:
    return scans[scans["is_control"]]


def comparisons(
    scans: pd.DataFrame, conditions: Sequence[str]
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Samples of patients with the controls, labelled in ``group``: all groups, each condition."""
    yield "group", scans[scans["group"].notna()]
    for condition in conditions:
        sample = scans[scans["is_control"] | (scans[condition] == 1)]
        yield condition, sample.assign(group=sample["group"].where(sample["is_control"], condition))


def size(sample: pd.DataFrame) -> dict[str, int]:
    """The counts that every row of results carries."""
    return {"n": len(sample), "n_people": len(sample[["cohort", "person"]].drop_duplicates())}
