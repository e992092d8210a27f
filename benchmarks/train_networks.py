"""Show that both networks learn on real scans, at sizes that one CPU core can manage.

From the repository's root, after the participant level has written RESULTS:
python -m benchmarks.train_networks BIDS_DIR RESULTS OUTPUT_DIR
"""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.train_ridge import train

ONE_RUN = "--seeds 1 --training-fractions 1"
SETTINGS = {
    "ridge": "",
    "resnet50": f"--resolution 4 --width 0.125 --steps 1500 {ONE_RUN}",
    "swin": f"--resolution 8 --width 0.5 --steps 1500 {ONE_RUN}",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bids_dir", "results", "output_dir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", nargs="+", choices=SETTINGS, default=SETTINGS)
    arguments = parser.parse_args()
    bids_dir, output_dir = arguments.bids_dir, arguments.output_dir
    for name in arguments.only:
        options = ["--cohort", bids_dir.name, bids_dir, arguments.results, "--architecture", name]
        cost = train(bids_dir, output_dir, *options, *SETTINGS[name].split())
        row = pd.read_csv(output_dir / "train" / name / "accuracy.tsv", sep="\t").iloc[0]
        print(
            f"{name:<9} MAE {row.mae:.1f} ({row.mae_ci_low:.1f} to {row.mae_ci_high:.1f}) in "
            f"{row.n} test controls, r {row.r:.2f}; guessing {row.mae_of_guessing:.1f}; {cost}",
            flush=True,
        )


if __name__ == "__main__":
    main()
