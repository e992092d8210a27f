"""The train level's ridge regression: its speed, its honesty, and real patients.

From the repository's root: python -m benchmarks.train_ridge {speed,null,real MORPHOMETRY_DIR}
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from benchmarks.timing import Cost, timed
from brainage_bidsapp.training import evaluation, sweep
from brainage_bidsapp.training.split import CHOOSING, REPORTING
from tests.training.cohort import simulate, split_of, standardised, write_cohort

ALPHAS = np.geomspace(1e-5, 1e5, 100)
BIOBANK = {"features": 1425, "conditions": 9, "prevalence": 0.04, "missing": 0.01}
SETS = 10
_REFITTED = slice(0, 100, 11)  # ten strengths, both ends among them


def train(bids_dir: Path, output_dir: Path, *options: object) -> str:
    """Run the train level on one thread, and say what it cost."""
    cost = timed(bids_dir, output_dir, "train", "--nprocs", 1, *options)
    return f"{cost.cpu_s:.0f} CPU s, {cost.wall_s:.0f} s, {cost.peak_gb:.1f} GB"


def time_training(people: int) -> tuple[Cost, str]:
    with tempfile.TemporaryDirectory() as scratch:
        bids_dir = Path(scratch, "bids")
        options = write_cohort(bids_dir, *simulate(people, 0, **BIOBANK))
        cost = timed(bids_dir, Path(scratch, "out"), "train", "--nprocs", 1, *options)
        return cost, f"{(bids_dir / 'features.csv').stat().st_size / 1e6:.0f} MB"


def against_refitting(people: int) -> None:
    participants, table = simulate(people, 0, **BIOBANK)
    split = split_of(participants)
    features, ages = standardised(table, split), split.training["age"].to_numpy()
    draws = {"sets": SETS, "size": sweep.default_training_size(split), "seed": 0}
    start = time.process_time()
    coefficients, _ = sweep.resampled_paths(features.training, ages, ALPHAS, **draws)
    fitting = time.process_time() - start
    sweep.sweep(features, split, ALPHAS, **draws)
    whole = time.process_time() - start - fitting

    rows = sweep.training_sets(len(ages), **draws)[0]
    chosen, start = features.training[rows], time.process_time()
    theirs = np.array([Ridge(a).fit(chosen, ages[rows]).coef_ for a in ALPHAS[_REFITTED]])
    refitting = (time.process_time() - start) / len(theirs) * len(ALPHAS) * SETS
    difference = np.abs(coefficients[0, _REFITTED] - theirs).max() / np.abs(theirs).max()
    print(
        f"{SETS} sets of {len(rows)}: scikit-learn {refitting:.0f} CPU s (scaled up from "
        f"{len(theirs)} fits); our fits {fitting:.1f} ({refitting / fitting:.0f} times); with "
        f"every prediction, effect size and SHAP value {whole:.1f} ({refitting / whole:.0f} "
        f"times). Coefficients differ by {difference:.0e} of the largest."
    )


def null(runs: int) -> None:
    """Under no effect, the d of the pairs that chose the penalty is the one that is biased."""
    rows = []
    for seed in range(runs):
        participants, table = simulate(300, seed, effect_sd=0)
        split = split_of(participants, seed)
        tuned = sweep.tune(standardised(table, split), split, ALPHAS, ["condition0"])
        ages = tuned["sensitivity"].ages_years.to_frame()
        rows += [evaluation.effects_table(ages, split, half) for half in (CHOOSING, REPORTING)]
    for half, effects in pd.concat(rows).groupby("half"):
        d, wrong = effects["cohens_d"], (effects["p"] < 0.05).mean()
        print(f"{half} half: mean d {d.mean():.3f} (SE {d.sem():.3f}), p < 0.05 in {wrong:.1%}")


def real(folder: Path) -> None:
    """Adults with sound FreeSurfer results; each data set is a cohort."""
    sources = ("openneuro", "rrib", "juk", "aomic_piop2", "abide1")
    table = pd.concat(
        pd.read_csv(folder / name / f"{name}.tsv.gz", sep="\t", dtype={"participant_id": str})
        for name in sources
    ).query("qc_ok == 1 and age >= 18 and diagnosis != 'unknown'")
    keys = ["dataset", "participant_id"]
    measures = table.select_dtypes("number").drop(columns=["age", "qc_ok"])
    measures = measures.drop(columns=measures.filter(regex="Holes|version").columns)
    with tempfile.TemporaryDirectory() as scratch:
        bids_dir, output_dir = Path(scratch, "bids"), Path(scratch, "out")
        options = write_cohort(
            bids_dir,
            table.set_index(keys)[["age", "sex", "site", "diagnosis"]],
            measures.set_index(pd.MultiIndex.from_frame(table[keys])),
        )
        (bids_dir / "dataset_description.json").unlink()  # it says that the data are simulated
        options += ["--group-column", "diagnosis", "--control-label", "control"]
        print(train(bids_dir, output_dir, *options, "--site-column", "site"))
        summary = json.loads((output_dir / "train/ridge/summary.json").read_bytes())
    print(summary["roles"], summary["facts"], *summary["cautions"], sep="\n")
    for name in ("models", "effects"):
        print(pd.DataFrame(summary[name]).round(2).to_string(index=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "null", "real"])
    parser.add_argument("morphometry_dir", nargs="?", type=Path)
    parser.add_argument("--people", type=int, default=46_000)
    parser.add_argument("--runs", type=int, default=400)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        if arguments.part == "speed":
            print("CPU s | wall s | GB:", *time_training(arguments.people), flush=True)
            against_refitting(arguments.people)
        elif arguments.part == "null":
            null(arguments.runs)
        else:
            real(arguments.morphometry_dir)


if __name__ == "__main__":
    main()
