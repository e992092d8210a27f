"""Methods text, by preparation."""

from brainage_bidsapp.models.record import Model, Preparation

_COMMON = (
    "Each T1-weighted scan was masked with deepbet (Fisch et al. 2024, "
    "doi:10.1016/j.compbiomed.2024.108845) unless already stripped, corrected for bias with N4 "
    "(Tustison et al. 2010, doi:10.1109/TMI.2010.2046908) and registered affinely to the MNI152 "
    "2009a template (Fonov et al. 2011, doi:10.1016/j.neuroimage.2010.07.033) by least squares. "
    "Contrast, coverage and registration were checked automatically; CNR and EFC follow MRIQC's "
    "formulas (Esteban et al. 2017, doi:10.1371/journal.pone.0184661). Nipype ran the steps "
    "(Gorgolewski et al. 2011, doi:10.3389/fninf.2011.00013)."
)
_SYNTHSTRIP = (
    "the corrected scan was stripped with SynthStrip (Hoopes et al. 2022, "
    "doi:10.1016/j.neuroimage.2022.119474)"
)
_WARPED = "tissue fractions were estimated at 2 mm and warped to the template"
_OWN = {
    Preparation.MEASURES: (
        f"{_WARPED} and CerebrA (Manera et al. 2020, doi:10.1038/s41597-020-0557-9)"
    ),
    Preparation.CELLS: _WARPED,
    Preparation.SYNTHSTRIP_AFFINE: f"{_SYNTHSTRIP} and registered affinely to MNI152NLin6Asym",
    Preparation.SYNTHSTRIP_RIGID: (
        f"{_SYNTHSTRIP}, scaled so that white matter peaks at 110, and registered rigidly to "
        "MNI152NLin6Asym"
    ),
    Preparation.FREESURFER_RIGID: (
        "FreeSurfer's brainmask.mgz was registered rigidly to MNI152NLin6Asym"
    ),
    Preparation.TIGHT_AFFINE: (
        "the corrected scan, within deepbet's mask, was registered affinely to MNI152NLin6Asym"
    ),
    Preparation.FREESURFER_STATS: "FreeSurfer's recon-all statistics were read",
    Preparation.REGISTERED: "the registered scan was stripped and resampled",
    Preparation.FEATURES: "a table of features was read",
}


def methods_text(model: Model) -> list[str]:
    """Paragraphs. A report prints once those that its models share."""
    own = f"For {model.name}, {_OWN[model.preparation]}. {model.summary}"
    on_scan = not (model.preparation.needs_freesurfer or model.preparation.needs_no_image)
    return [_COMMON, own] if on_scan else [own]
