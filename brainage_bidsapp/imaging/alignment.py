"""A corrected scan, brought onto the bundled template's 2 mm grid."""

from dataclasses import dataclass

import numpy as np

from brainage_bidsapp.imaging.registration import register
from brainage_bidsapp.imaging.template import GRID, VOXEL_MM, Template
from brainage_bidsapp.imaging.volume import Volume, blur_to, bounding_box


@dataclass(frozen=True, kw_only=True)
class Alignment:
    mapping: np.ndarray  # template points to the scan's
    head: np.ndarray
    inside: np.ndarray  # each voxel's share of the brain mask
    covered: np.ndarray  # each voxel's share of the scan's field of view


def align(corrected: Volume, mask: Volume, template: Template) -> Alignment:
    mapping = register(template.t1w, corrected.like(corrected.data * mask.data))
    # Every scan is measured at one sharpness. Cubic interpolation keeps it, where linear would
    # blur by an amount that depends on how the head lay.
    near = blur_to(corrected.crop(bounding_box(mask, margin_mm=24)), VOXEL_MM)
    return Alignment(
        mapping=mapping,
        head=np.maximum(near.resample(GRID, mapping, order=3).data, 0),
        inside=mask.resample(GRID, mapping).data,
        covered=mask.like(np.ones_like(mask.data)).resample(GRID, mapping).data,
    )
