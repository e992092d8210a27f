"""Bias-field correction."""

import ants
import numpy as np
from scipy import ndimage

from brainage_bidsapp.imaging.itk import to_ants
from brainage_bidsapp.imaging.volume import Volume, blur_to, bounding_box

_MARGIN_MM = 16  # room for a looser mask than the one given
_FIT_VOXEL_MM = 7.0
_ITERATIONS = [20, 20, 30, 30]  # with fewer than four levels, a head coil leaves visible bias


def correct_bias(image: Volume, mask: Volume) -> Volume:
    """N4 within the mask. Returns the brain's box with a margin, the brain's median scaled to 1."""
    box = bounding_box(mask, _MARGIN_MM)
    image, mask = image.crop(box), mask.crop(box)
    # The field is smooth, so sparse samples fit it. They are not averaged down to that spacing,
    # because N4 needs the tissues' peaks in the histogram.
    coarse = image.grid.with_voxel_size(_FIT_VOXEL_MM)
    samples = blur_to(image, 2.0).resample(coarse)
    inside = mask.resample(coarse).data > 0.99
    inside &= samples.data > 0.25 * np.median(samples.data[inside])  # noise rules the darkest
    field = ants.n4_bias_field_correction(
        to_ants(samples),
        mask=to_ants(samples.like(inside)),
        shrink_factor=1,
        convergence={"iters": _ITERATIONS, "tol": 0},  # a fixed count cannot stop by chance
        spline_param=[1, 1, 1],
        return_bias_field=True,
    ).numpy()
    fine_field = ndimage.affine_transform(
        field,
        np.linalg.inv(coarse.affine) @ image.affine,
        output_shape=image.data.shape,
        order=1,
        mode="nearest",
    )
    corrected = image.data / fine_field
    return image.like(corrected / np.median(corrected[mask.data > 0]))
