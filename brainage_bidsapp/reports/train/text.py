"""The methods text and the model card, from a run's summary."""

import re
from typing import Any

from brainage_bidsapp.models.trained import Manifest
from brainage_bidsapp.models.trained_network import ARCHITECTURES

KINDS = {"ridge": "ridge regression"} | ARCHITECTURES
_INPUTS = {
    "measures": "tissue measures in the regions of the CerebrA atlas",
    "freesurfer-stats": "FreeSurfer's volumes, thicknesses and areas",
    "features": "the columns of a table",
    "registered": "masked T1-weighted images, registered affinely to MNI152 (2009a)",
}
_OPTIONS = {"freesurfer-stats": " --freesurfer-dir DIR", "features": " --features TABLE"}


def methods(summary: dict[str, Any]) -> list[str]:
    roles, facts = summary["roles"], summary["facts"]
    paragraphs = [
        f"Following Schulz, Siegel and Ritter (2025, doi:10.1371/journal.pbio.3003451), a "
        f"{KINDS[summary['architecture']]} was trained on {_INPUTS[summary['preparation']]}, from "
        f"the first scan of each of {roles['training']} controls. Accuracy was measured in "
        f"{roles['test']} other controls."
    ]
    if summary["architecture"] == "ridge":
        low, high = facts["alpha_range"]
        paragraphs.append(
            f"The {facts['features']} features were standardised in the training controls, whose "
            f"means replaced missing values. Of {facts['alpha_count']} penalties from {low:g} to "
            f"{high:g}, the one for accuracy had the least leave-one-out squared error. Curves and "
            f"SHAP values (exact, taking features as independent) are means over "
            f"{facts['training_sets']} random sets of {facts['training_size']} training controls."
        )
    else:
        paragraphs.append(
            f"The network was built with MONAI at {facts['width']:g} times its usual width, for "
            f"{facts['resolution']:g} mm voxels. It took {facts['steps']} steps of AdamW on the "
            f"squared error in {facts['precision']}, with batches of {facts['batch']} and a "
            f"one-cycle schedule peaking at {facts['peak_rate']:g}. Of {facts['seeds']} runs with "
            "different seeds, the first was kept."
        )
    if summary["effects"]:
        paragraphs.append(
            "Within each cohort, patients were matched 1:1 to controls who were not trained on, by "
            f"a propensity score of {', '.join(summary['match_on'])} with a caliper of 0.25 SD. "
            "One line on age through a cohort's held-out people was subtracted from the gap. "
            "Cohen's d compares the pairs, with an interval from their bootstrap."
        )
    if len(summary["models"]) > 1:
        paragraphs.append(
            "The pairs were split at random into halves that share nobody. The penalty for "
            f"sensitivity had the largest mean d for {', '.join(facts['sensitive_to'])} in one "
            "half, and its d is reported from the other."
        )
    return paragraphs


def model_card(manifest: Manifest, summary: dict[str, Any]) -> str:
    """Markdown, with totals only."""
    accuracy = next(row for row in summary["models"] if row["model"] == manifest.name)
    youngest, oldest = manifest.training_ages_years
    lines = [
        f"# {manifest.name}",
        f"A {KINDS[manifest.architecture]} for brain age, tuned for {manifest.tuned_for}. It was "
        f"trained on {_escaped(manifest.training_cohorts)}, aged {youngest:g} to {oldest:g}. For "
        "research only.",
        "```sh\nbrainage-bidsapp BIDS_DIR OUTPUT_DIR participant --models THIS_FOLDER"
        f"{_OPTIONS.get(manifest.preparation, '')}\n```",
        "## Results",
        f"The mean absolute error in {accuracy['n']} test controls is {accuracy['mae']:.2f} years. "
        f"Guessing the mean age gives {accuracy['mae_of_guessing']:.2f}.",
    ]
    half = "all" if manifest.tuned_for == "accuracy" else "reporting"
    effects = [
        f"| {_escaped(row['cohort'])} | {_escaped(row['group'])} | {row['pairs']} | "
        f"{row['cohens_d']:.2f} | {row['ci_low']:.2f} to {row['ci_high']:.2f} |"
        for row in summary["effects"]
        if (row["model"], row["half"]) == (manifest.name, half)
    ]
    if effects:
        head = ["| Cohort | Patients | Pairs | Cohen's d | 95% CI |", "|---|---|---|---|---|"]
        lines.append("\n".join([*head, *effects]))
    lines += ["## Methods", *map(_escaped, methods(summary)), "## Limits"]
    lines.append(
        "The test controls come from the same cohorts as the training controls. Expect larger "
        "errors for other scanners, software versions and ages."
    )
    if manifest.tuned_for == "sensitivity":
        lines.append(
            "A strong penalty shrinks every age towards the mean. Read this model's gaps in "
            "standard deviations of controls (the group level's `z_score`), not in years."
        )
    lines.append(
        "`trained_on.json` holds digests of identifiers, ages and scans, by which the group level "
        "leaves those people out. Someone who knows an identifier can test whether it is there, "
        "and at what age."
    )
    return "\n\n".join(lines) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*<>\[\]|&]", r"\\\g<0>", text)
