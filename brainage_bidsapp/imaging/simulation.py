"""Simulated heads, for demonstrations and tests. They are the template, not people."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from brainage_bidsapp.imaging.template import read_1mm, read_atlas, read_regions
from brainage_bidsapp.imaging.volume import Grid, Volume, blur_to

_ANATOMY_GRID = Grid(
    (132, 160, 140), nib.affines.from_matvec(np.eye(3) * 1.5, [-98.25, -136, -100])
)
_CSF, _GREY, _WHITE = 0.2, 0.62, 1.0
_COVERINGS = ((2.5, _CSF), (7.5, 0.08), (13.5, 0.95))  # outer distance in mm: CSF, skull, scalp


@dataclass(frozen=True, kw_only=True)
class SimulatedHead:
    image: nib.Nifti1Image
    mask: nib.Nifti1Image


def simulate_head(
    *, age_years: float, seed: int, voxel_mm: float = 1.5, posed: bool = True
) -> SimulatedHead:
    """A whole T1-weighted head with age-like atrophy, bias and noise; in MNI space unless posed."""
    random = np.random.default_rng(seed)
    head, brain = _aged_head((age_years - 20) / 60)
    pose = np.eye(4)
    if posed:
        turn = Rotation.from_euler("xyz", random.uniform(-1, 1, 3) * [12, 5, 5], degrees=True)
        pose = nib.affines.from_matvec(
            turn.as_matrix() * random.uniform(1.04, 1.12), random.uniform(-4, 4, 3)
        )
    grid = _ANATOMY_GRID.with_voxel_size(voxel_mm)
    clean = blur_to(head, voxel_mm).resample(grid, pose).data
    bias = np.exp(0.08 * smooth_noise(grid.shape, knots=3, random=random))
    real, imaginary = random.normal(0, 0.02, (2, *grid.shape))
    magnitude = np.hypot(clean * bias + real, imaginary)
    return SimulatedHead(
        image=Volume(np.round(600 * magnitude).astype(np.int16), grid.affine).to_nifti(),
        mask=brain.resample(grid, pose, order=0).to_nifti(),
    )


def smooth_noise(shape: tuple[int, ...], *, knots: int, random: np.random.Generator) -> np.ndarray:
    """A smooth field of about unit spread, through random values at ``knots`` points per axis."""
    field = random.standard_normal((knots,) * 3)
    for length in shape:
        basis = ndimage.zoom(np.eye(knots), (1, length / knots), order=3, mode="nearest")
        field = np.tensordot(field, basis, axes=(0, 0))
    return field.astype(np.float32)


def _aged_head(wear: float) -> tuple[Volume, Volume]:
    """``wear`` runs from 0 at 20 years to 1 at 80."""
    t1w, grey, white = (read_1mm(kind).resample(_ANATOMY_GRID) for kind in ("t1", "gm", "wm"))
    brain = ndimage.binary_fill_holes(t1w.data > 0.2)
    # Sulci widen: the outer cortex gives way to fluid.
    solid = np.clip((grey.data + white.data - (0.25 + 0.5 * wear)) / 0.3, 0, 1)
    white_share = np.clip(2 * white.data / np.maximum(grey.data + white.data, 1e-3) - 0.5, 0, 1)
    tissue = _CSF + solid * (_GREY - _CSF + (_WHITE - _GREY) * white_share)
    image = _swell_ventricles(t1w.like(tissue.astype(np.float32)), 3.0 * wear - 1.0).data * brain
    outside_mm = ndimage.distance_transform_edt(~brain, sampling=_ANATOMY_GRID.voxel_mm)
    for reach_mm, brightness in reversed(_COVERINGS):
        image[~brain & (outside_mm <= reach_mm)] = brightness
    return t1w.like(image), t1w.like(brain)


def _swell_ventricles(image: Volume, push_mm: float) -> Volume:
    labels = [region.label for region in read_regions() if region.group == "ventricles"]
    ventricles = np.isin(read_atlas().resample(image.grid, order=0).data, labels)
    inwards = np.stack(np.gradient(image.like(ventricles).smooth(5).data), axis=-1)
    inwards *= push_mm / np.linalg.norm(inwards, axis=-1).max()
    points = image.grid.points_mm(np.ones(image.data.shape, bool)).reshape(inwards.shape)
    return image.like(image.at(points + inwards))
