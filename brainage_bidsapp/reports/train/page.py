"""``train.html``: a section for each run that the output folder holds, and all side by side."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from brainage_bidsapp.core.atomic import write_json
from brainage_bidsapp.reports.figure_files import embedded, figure_style, save_figure
from brainage_bidsapp.reports.page import write_page
from brainage_bidsapp.reports.train.figures import draw_comparison, draw_run
from brainage_bidsapp.reports.train.text import KINDS, methods

SUMMARY = "summary.json"


def write_section(
    folder: Path, summary: dict[str, Any], tables: Mapping[str, pd.DataFrame]
) -> None:
    """A run's figures, and then its summary, from which the page can be built at any time."""
    captions = {}
    with figure_style():
        for name, caption, figure in draw_run(summary, tables):
            save_figure(figure, folder / "figures" / name)
            captions[name] = caption
    for name in {"path", "importance", "runs"} - captions.keys():
        for stale in (folder / "figures").glob(f"{name}.p[nd][gf]"):
            stale.unlink()
    write_json(
        folder / SUMMARY, summary | {"figures": captions, "finals": _finals(summary, tables)}
    )


def _finals(summary: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> list[dict[str, Any]]:
    """The end of every run on all training controls."""
    if (runs := tables.get("runs")) is not None:
        ends = runs.query("step == step.max() and training_size == training_size.max()")
        return json.loads(ends.to_json(orient="records"))
    effects = [row for row in summary["effects"] if row["half"] == "all"]
    return [
        {"seed": summary["seed"], "mae": summary["models"][0]["mae"]}
        | {key: row.get(key) for key in ("cohort", "group", "cohens_d")}
        for row in effects or [{"cohort": "", "group": ""}]
    ]


def write_train_page(output_dir: Path) -> None:
    runs = []
    for path in sorted(output_dir.glob(f"train/*/{SUMMARY}")):
        run = json.loads(path.read_bytes())
        run["figures"] = [
            _shown(output_dir, path.parent / "figures" / name, caption)
            for name, caption in run["figures"].items()
        ]
        runs.append(run | {"kind": KINDS[run["architecture"]], "methods": methods(run)})
    comparison = None
    if len(runs) > 1:
        finals = pd.DataFrame(row | {"model": run["name"]} for run in runs for row in run["finals"])
        with figure_style():
            name, caption, figure = draw_comparison(finals.astype({"cohens_d": float}))
            save_figure(figure, output_dir / "train" / name)
        comparison = _shown(output_dir, output_dir / "train" / name, caption)
    write_page(
        output_dir / "train.html",
        "train.html",
        runs=runs,
        comparison=comparison,
        same_people=len({run["held_out"] for run in runs}) == 1,
    )


def _shown(output_dir: Path, stem: Path, caption: str) -> dict[str, object]:
    link = stem.relative_to(output_dir).as_posix()
    return {"caption": caption, "link": link} | embedded(stem)
