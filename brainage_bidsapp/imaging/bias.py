"""Bias-field correction."""

import ants
import numpy as np
from scipy import ndimage

from brainage_bidsapp.core.errors import UnusableScanError
from brainage_bidsapp.imaging.itk import to_ants
from brainage_bidsapp.imaging.volume import Volume, blur_to, bounding_box

_MARGIN_MM = 16  # room for a looser mask than the one given
_FIT_VOXEL_MM = 7.0
_ITERATIONS = [20, 20, 30, 30]  # with fewer than four levels, a head coil leaves visible bias


def correct_bias(image: Volume, mask: Volume) -> Volume:
    """N4, fitted within the mask and continued outside it. The brain's median becomes 1."""
    box = bounding_box(mask, _MARGIN_MM)
    # The field is smooth, so sparse samples fit it. They are not averaged down to that spacing,
    # because N4 needs the tissues' peaks in the histogram.
    coarse = mask.crop(box).grid.with_voxel_size(_FIT_VOXEL_MM)
    samples = blur_to(image.crop(box), 3.0).resample(coarse)
    inside = mask.resample(coarse).data > 0.99
    typical = np.median(image.data[mask.data > 0])
    inside &= samples.data > 0.25 * typical  # noise rules the darkest
    if typical == 0 or inside.sum() < 200 or np.ptp(samples.data[inside]) < 1e-3 * typical:
        raise UnusableScanError(
            "No brain was found: the image has no structure within its outline."
        )
    field = ants.n4_bias_field_correction(
        to_ants(samples),
        mask=to_ants(samples.like(inside)),
        shrink_factor=1,
        convergence={"iters": _ITERATIONS, "tol": 0},  # a fixed count cannot stop by chance
        spline_param=[1, 1, 1],
        return_bias_field=True,
    ).numpy()
    field = np.clip(field, field[inside].min(), field[inside].max())  # splines run wild outside
    to_coarse = np.linalg.inv(coarse.affine) @ image.affine
    corrected = image.data / ndimage.affine_transform(
        field, to_coarse, output_shape=image.data.shape, order=1, mode="nearest"
    )
    return image.like(corrected / np.median(corrected[mask.data > 0]))
