"""The fetched files that preparations need: SynthStrip's weights and the template."""

from pathlib import Path

from brainage_bidsapp.core.errors import BadInputError
from brainage_bidsapp.core.store import RemoteFile
from brainage_bidsapp.models.grid import read_on_grid
from brainage_bidsapp.models.record import Model, Preparation

_SYNTHSTRIP_SHA256 = "37417f802196186441aae3e7f385d94f8a98c64a88acaeaa2723af995c653e33"
_ANNEX_KEY = f"SHA256E-s30851709--{_SYNTHSTRIP_SHA256}.1.pt"
_FREESURFER = "https://surfer.nmr.mgh.harvard.edu"

SYNTHSTRIP = RemoteFile(
    name="synthstrip/synthstrip.1.pt",
    urls=(
        f"{_FREESURFER}/docs/synthstrip/requirements/synthstrip.1.pt",
        f"{_FREESURFER}/pub/dist/freesurfer/repo/annex.git/annex/objects/fdd/51c"
        f"/{_ANNEX_KEY}/{_ANNEX_KEY}",
    ),
    megabytes=30.9,
    checksum=f"sha256:{_SYNTHSTRIP_SHA256}",
)


def _check_template(path: Path) -> None:
    """No checksum is on record for TemplateFlow's files, so check the grid and the content."""
    litres = (read_on_grid(path, "RAS", reorient=False) > 0).sum() / 1e6
    if not 1.7 < litres < 2.0:
        raise BadInputError(f"it fills {litres:.2f} litres, where the template's brain fills 1.83")


_TEMPLATE_NAME = "tpl-MNI152NLin6Asym/tpl-MNI152NLin6Asym_res-01_desc-brain_T1w.nii.gz"
TEMPLATE = RemoteFile(
    name=_TEMPLATE_NAME,
    urls=(f"https://templateflow.s3.amazonaws.com/{_TEMPLATE_NAME}",),
    megabytes=3.3,
    check_content=_check_template,
)

LICENCES = {
    SYNTHSTRIP: "SynthStrip: MIT or CC BY 4.0 (Hoopes et al. 2022)",
    TEMPLATE: "MNI152NLin6Asym: see the LICENSE file of that template on TemplateFlow",
}
_NEEDED = {
    Preparation.SYNTHSTRIP_AFFINE: (SYNTHSTRIP, TEMPLATE),
    Preparation.SYNTHSTRIP_RIGID: (SYNTHSTRIP, TEMPLATE),
    Preparation.FREESURFER_RIGID: (TEMPLATE,),
    Preparation.TIGHT_AFFINE: (TEMPLATE,),
}


def files_to_fetch(model: Model) -> tuple[RemoteFile, ...]:
    """The model's own files, then those of its preparation."""
    return model.remote_files + _NEEDED.get(model.preparation, ())


def synthstrip_path(models_dir: Path) -> Path:
    return SYNTHSTRIP.path(models_dir)


def template_path(models_dir: Path) -> Path:
    return TEMPLATE.path(models_dir)
