"""Figures 2 to 5 of Schulz, Siegel and Ritter (2025), for the user's own cohort."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from brainage_bidsapp.reports.group.panels import add_legend, panel_grid, shorten, styles_for

_BLUE, _RED = "#0072B2", "#D55E00"
_COLOURS = {"accuracy": _RED, "sensitivity": _BLUE}
_MAE, _D, _ALPHA = "MAE (years)", "Cohen's d", "Penalty (alpha)"
_MAX_PANELS = 12
_TOP_FEATURES = 10
Drawing = tuple[str, str, Figure]  # the name of its files, and its caption


def draw_run(summary: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> Iterator[Drawing]:
    test = tables["predictions"].merge(tables["split"]).query("role == 'test'")
    yield "predicted_age", "The test controls, with the line of identity.", _predicted(test)
    if "path" in tables:
        caption = (
            "Accuracy (red) and effect size (blue) along the penalty, as means over the training "
            "sets. Dark bands are one standard error over those sets, and the light band one over "
            "pairs. Dashed lines mark each curve's best point. The top of a blue curve is picked "
            "after the fact, so it flatters: report the table above."
        )
        yield "path", caption, _path(tables["path"])
        caption = (
            "The ten features with the largest mean absolute SHAP value at the best penalty for "
            "accuracy and, given patients, for the mean effect size (dashed). Each column is "
            "relative to the most important feature at that penalty."
        )
        yield "importance", caption, _importance(tables["importance"], summary["facts"]["peaks"])
    if "runs" in tables:
        caption = (
            "Test error and effect size by the size of the training set and by seed, at the last "
            "step; and over the steps, with a line per seed."
        )
        yield "runs", caption, _runs(tables["runs"])


def _titled(table: pd.DataFrame) -> pd.DataFrame:
    """With a title for each comparison, and no more of them than a figure can hold."""
    several = table["cohort"].nunique() > 1
    titles = table["group"] + " (" + table["cohort"] + ")" if several else table["group"]
    return table.assign(title=titles)[titles.isin(titles.unique()[:_MAX_PANELS]).to_numpy()]


def _predicted(test: pd.DataFrame) -> Figure:
    labels = ("True age (years)", "Predicted age (years)")
    figure, panels = panel_grid(list(test["model"].unique()), labels, sharex=True, sharey=True)
    for model, rows in test.groupby("model"):
        size = 4 if len(rows) < 200 else 2
        panels[model].plot(rows["age"], rows["predicted_age"], "o", ms=size, color=_BLUE, alpha=0.7)
        panels[model].axline((rows["age"].mean(),) * 2, slope=1, color="0.4", linewidth=0.8)
    return figure


def _penalty_axis(axes: Axes) -> None:
    """Matplotlib's own labels for powers of ten are formulas, which are switched off."""
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda alpha, _: f"1e{np.log10(alpha):z.0f}")
    axes.minorticks_off()


def _band(axes: Axes, rows: pd.DataFrame, mean: str, error: str, **style: Any) -> None:
    low, high = rows[mean] - rows[error], rows[mean] + rows[error]
    axes.fill_between(rows["alpha"], low, high, linewidth=0, **style)


def _path(path: pd.DataFrame) -> Figure:
    path = _titled(path)
    figure, panels = panel_grid(list(path["title"].unique()), (_ALPHA, ""), width=3.6, height=2.7)
    for title, rows in path.groupby("title"):
        errors = axes = panels[title]
        _penalty_axis(axes)
        if rows["cohens_d"].notna().any():
            errors = axes.twinx()
            errors.spines["right"].set_visible(True)
            axes.plot(rows["alpha"], rows["cohens_d"], color=_BLUE)
            _band(axes, rows, "cohens_d", "d_se_pairs", color=_BLUE, alpha=0.12)
            _band(axes, rows, "cohens_d", "d_se_sets", color=_BLUE, alpha=0.35)
            axes.axvline(rows["alpha"][rows["cohens_d"].idxmax()], color=_BLUE, ls="--", lw=0.8)
            axes.set_ylabel(_D, color=_BLUE)
        errors.plot(rows["alpha"], rows["mae"], color=_RED)
        _band(errors, rows, "mae", "mae_se", color=_RED, alpha=0.35)
        errors.axvline(rows["alpha"][rows["mae"].idxmin()], color=_RED, ls="--", lw=0.8)
        errors.set_ylabel(_MAE, color=_RED)
    return figure


def _importance(importance: pd.DataFrame, peaks: Mapping[str, float]) -> Figure:
    shap = importance.pivot(index="feature", columns="alpha", values="shap")
    shap /= shap.max()
    figure = Figure((9.5, 2.6 * len(peaks) + 0.3), layout="constrained")
    panels = figure.subplots(len(peaks), sharex=True, squeeze=False)[:, 0]
    logs = np.log10(shap.columns.to_numpy())
    edges = np.linspace(1.5 * logs[0] - logs[1] / 2, 1.5 * logs[-1] - logs[-2] / 2, len(logs) + 1)
    for axes, (goal, alpha) in zip(panels, peaks.items(), strict=True):
        top = shap.nlargest(_TOP_FEATURES, alpha)[::-1]
        mesh = axes.pcolormesh(
            10**edges, np.arange(len(top) + 1), top, vmin=0, vmax=1, cmap="Greys"
        )
        axes.set_yticks(np.arange(len(top)) + 0.5, [shorten(name, 48) for name in top.index])
        axes.axvline(alpha, color=_COLOURS[goal], linestyle="--", linewidth=1.5)
        axes.set_title(f"Best for {goal} (alpha {alpha:.3g})")
        _penalty_axis(axes)
    panels[-1].set_xlabel(_ALPHA)
    figure.colorbar(mesh, ax=list(panels), label="Relative SHAP importance", aspect=30)
    return figure


def _runs(runs: pd.DataFrame) -> Figure:
    runs = _titled(runs)
    styles = styles_for(runs["title"])
    last, full = (
        runs["step"] == runs["step"].max(),
        runs["training_size"] == runs["training_size"].max(),
    )
    first = runs["seed"] == runs["seed"].min()
    views = {
        "training_size": ("Controls trained on", runs[last & first]),
        "seed": ("Seed", runs[last & full]),
        "step": ("Step", runs[full]),
    }
    measures = {"mae": _MAE} | ({"cohens_d": _D} if runs["cohens_d"].notna().any() else {})
    figure = Figure((10, 2.6 * len(measures) + 0.5), layout="constrained")
    grid = figure.subplots(len(measures), len(views), sharex="col", squeeze=False)
    for panels, (measure, label) in zip(grid, measures.items(), strict=True):
        for axes, (x, (x_label, rows)) in zip(panels, views.items(), strict=True):
            for (title, _), line in rows.sort_values(x).groupby(["title", "seed"]):
                style = styles[title] if measure == "cohens_d" else {"color": "k", "marker": "o"}
                axes.plot(line[x], line[measure], markersize=4, linewidth=1, **style)
            axes.set(xlabel=x_label, ylabel=label)
            axes.locator_params("x", integer=True, min_n_ticks=1)
    if len(measures) > 1:
        add_legend(figure, styles)
    return figure


def draw_comparison(finals: pd.DataFrame) -> Drawing:
    """Takes a row per model, comparison and seed, with ``mae`` and ``cohens_d``."""
    effects = _titled(finals.dropna(subset="cohens_d"))
    styles = styles_for(finals["model"])
    titles = list(effects["title"].unique())
    figure = Figure((10 if titles else 4.6, 3.6), layout="constrained")
    ratios = [1, max(len(titles) / 2, 1)] if titles else [1]
    errors, *others = figure.subplots(1, len(ratios), width_ratios=ratios, squeeze=False)[0]
    width = 0.8 / len(styles)
    for number, (model, style) in enumerate(styles.items()):
        bar = {"width": width, "color": style["color"], "capsize": 2}
        shift = (number + 0.5) * width - 0.4
        mae = finals[finals["model"] == model].drop_duplicates("seed")["mae"]
        errors.bar(shift, mae.mean(), yerr=mae.std(), **bar)
        d = effects[effects["model"] == model].groupby("title")["cohens_d"]
        for axes in others:
            places = np.array([titles.index(title) for title in d.groups]) + shift
            axes.bar(places, d.mean(), yerr=d.std(), **bar)
    errors.set(ylabel=_MAE, xticks=[])
    for axes in others:
        axes.set_xticks(range(len(titles)), list(map(shorten, titles)), rotation=20, ha="right")
        axes.axhline(0, color="k", linewidth=0.8)
        axes.set_ylabel(_D)
    add_legend(figure, {model: style | {"marker": "s"} for model, style in styles.items()})
    caption = (
        "Each architecture as tuned for accuracy, in the test controls and in all pairs. For the "
        "networks, the mean and standard deviation over seeds."
    )
    return "comparison", caption, figure
