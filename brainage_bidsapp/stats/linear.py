"""Least squares on named blocks of columns. No formula is parsed, so any name is safe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from statsmodels.regression.linear_model import OLS

from brainage_bidsapp.stats.design import Errors, require

MAX_LEVELS = 200
Blocks = Mapping[Any, np.ndarray]  # name -> array of shape (rows, columns)


def indicators(values: pd.Series, levels: Sequence[object]) -> np.ndarray:
    return pd.Index(levels).get_indexer(values)[:, None] == np.arange(len(levels))


def encode(values: pd.Series) -> np.ndarray:
    """A number in standard deviations, or an indicator for each label but the first."""
    if is_numeric_dtype(values):
        numbers = values.to_numpy(float)[:, None]
        return (numbers - numbers.mean()) / numbers.std() if np.ptp(numbers) else numbers[:, :0]
    levels = sorted(values.unique())
    require(len(levels) <= MAX_LEVELS, f"{values.name} has over {MAX_LEVELS} different labels")
    return indicators(values, levels[1:])


def usable(sample: pd.DataFrame, covariates: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """The covariates that this sample has and that vary, and the rows that have them all."""
    varying = [name for name in covariates if sample[name].nunique() > 1]
    return sample.dropna(subset=varying), varying


def design_matrix(blocks: Blocks, rows: int) -> tuple[np.ndarray, dict[Any, np.ndarray]]:
    """An intercept and the blocks, less columns that earlier ones explain; and where each is."""
    matrix = np.column_stack([np.ones(rows), *blocks.values()])
    gram = matrix.T @ matrix
    norms = np.sqrt(np.diag(gram)).clip(min=1e-12)
    gram /= np.outer(norms, norms)

    def independent(columns: list[int]) -> bool:
        return np.linalg.eigvalsh(gram[np.ix_(columns, columns)])[0] > 1e-10

    kept = list(range(len(gram)))
    if not independent(kept):
        kept = []
        for column in range(len(gram)):
            kept += [column] if independent([*kept, column]) else []
    owner = np.repeat(range(-1, len(blocks)), [1, *(block.shape[1] for block in blocks.values())])
    return matrix[:, kept], {
        name: np.flatnonzero(owner[kept] == number) for number, name in enumerate(blocks)
    }


@dataclass(frozen=True)
class Fit:
    result: Any  # statsmodels'
    columns: dict[Any, np.ndarray]  # the positions of each block's coefficients

    def unit(self, name: object) -> np.ndarray:
        """A row for each of a block's coefficients, with weights that pick it."""
        return np.eye(len(self.result.params))[self.columns[name]]

    def estimate(self, weights: np.ndarray, name: str) -> dict[str, float]:
        """A weighted sum of coefficients, with its 95% interval and two-sided p."""
        test = self.result.t_test(weights)
        low, high = test.conf_int()[0]
        values = {name: test.effect, "se": test.sd, "ci_low": low, "ci_high": high}
        return {key: np.asarray(x).item() for key, x in (values | {"p": test.pvalue}).items()}

    def test(self, *names: object) -> dict[str, float]:
        """The F test and Cohen's f² of blocks, against the model without them."""
        model, dropped = self.result.model, np.concatenate([self.columns[name] for name in names])
        reduced = OLS(model.endog, np.delete(model.exog, dropped, axis=1)).fit()
        test = self.result.f_test(np.eye(model.exog.shape[1])[dropped])
        return {
            "f": float(test.fvalue),
            "df": len(dropped),
            "df_residual": int(test.df_denom),
            "p": float(test.pvalue),
            "f2": (reduced.ssr - self.result.ssr) / self.result.ssr,
        }


def fit(
    sample: pd.DataFrame, outcome: str, blocks: Blocks, errors: Errors = "classical", *, needs: Any
) -> Fit:
    """Fit an outcome. The block ``needs`` must be separable from those before it."""
    matrix, columns = design_matrix(blocks, len(sample))
    people = sample.groupby(["cohort", "person"]).ngroup().to_numpy()
    require(people.max() + 1 >= matrix.shape[1] + 2, "too few people for the terms of the model")
    require(
        0 < len(columns[needs]) == blocks[needs].shape[1],
        f"{needs} does not vary, or cannot be told apart from what it is adjusted for",
    )
    model = OLS(sample[outcome].to_numpy(float), matrix)
    result = model.fit(use_t=True)
    require(result.scale > 1e-16, "the values have no scatter")
    if errors == "clustered":
        result = result.get_robustcov_results("cluster", groups=people, use_t=True)
    elif errors == "robust":
        leverage = np.einsum("ij,ji->i", matrix, model.pinv_wexog)
        require(leverage.max() < 1 - 1e-8, "robust errors need two people at every level")
        result = result.get_robustcov_results("HC3", use_t=True)
    return Fit(result, columns)


def holm(p: pd.Series) -> pd.Series:
    """Adjust a family of p-values; missing ones are no part of it."""
    # statsmodels' multipletests collects garbage on every call, which takes 0.1 s.
    rising = p.dropna().sort_values()
    return (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1).reindex(p.index)
