"""Copies of an aligned brain as another scanner, or another stripping tool, might have given it."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from brainage_bidsapp.imaging.simulation import smooth_noise
from brainage_bidsapp.imaging.template import Template
from brainage_bidsapp.imaging.tissues import flatten_white_matter, strip, tissue_levels


def degrade(
    head: np.ndarray, inside: np.ndarray, template: Template, random: Generator
) -> np.ndarray:
    """A stripped copy with random contrast, sharpness, bias, noise, outline and alignment."""
    depth = _depth(template)
    mixture = _vary_tissues(_mixture(head, inside, template), depth, random)
    grey = random.uniform(0.52, 0.92)
    fluid = grey * random.uniform(0.12, 0.55)
    # The head's own sharpness is changed half of the time before the contrast, and half after.
    early = random.random() < 0.5
    mixture = _change_sharpness(mixture, random) if early else mixture
    image = np.interp(mixture, range(6), _brightness(fluid, grey)).astype(np.float32)
    image = image if early else _change_sharpness(image, random)
    bias = smooth_noise(head.shape, knots=int(random.integers(3, 9)), random=random)
    # Coils and wavelength make the centre of the head brighter or darker than its surface.
    image *= np.exp(random.uniform(0, 0.04) * bias + random.normal(0, 0.3) * (1 - grey) * depth)
    noise_sd = (1 - grey) * random.uniform(0, 0.45) ** 2
    image += noise_sd * random.standard_normal(head.shape, np.float32)
    return _misplace(np.maximum(image, 0) * _another_mask(inside, mixture, random), random)


def _depth(template: Template) -> np.ndarray:
    """0 at the brain's surface, and 1 at its centre."""
    distance = ndimage.distance_transform_edt(ndimage.binary_fill_holes(template.brain))
    return (distance / distance.max()).astype(np.float32)


def _brightness(fluid: float, grey: float) -> list[float]:
    """Of air, fluid, grey matter and white matter, and two steps beyond for fat and vessels."""
    return [0, fluid, grey, 1, 2 - grey, 3]


def _mixture(head: np.ndarray, inside: np.ndarray, template: Template) -> np.ndarray:
    """Each voxel's place in the list of ``_brightness``."""
    brain = strip(head, inside)
    flat = flatten_white_matter(brain, template)
    levels = tissue_levels(flat, template)
    gain = np.median(flat[brain > 0.5] / brain[brain > 0.5])
    whole = np.where(inside > 0.5, flat, gain * head)
    return np.interp(whole, _brightness(levels.fluid, levels.grey), range(6)).astype(np.float32)


def _vary_tissues(mixture: np.ndarray, depth: np.ndarray, random: Generator) -> np.ndarray:
    """Grey matter is not equally bright everywhere, and sequences differ in how."""
    patches = smooth_noise(mixture.shape, knots=5, random=random)
    change = (
        random.normal(0, 0.1) + random.normal(0, 0.25) * depth + random.uniform(0, 0.1) * patches
    )
    return mixture + change * np.sin(np.pi / 2 * np.clip(mixture - 1, 0, 2))


def _change_sharpness(image: np.ndarray, random: Generator) -> np.ndarray:
    if random.random() < 0.3:  # thick slices
        axis = int(random.integers(3))
        image = ndimage.gaussian_filter1d(image, random.uniform(0.3, 0.9), axis=axis)
    return image + random.uniform(-0.4, 1.1) * (ndimage.gaussian_filter(image, 0.8) - image)


def _another_mask(inside: np.ndarray, mixture: np.ndarray, random: Generator) -> np.ndarray:
    patches = smooth_noise(inside.shape, knots=6, random=random)
    depth = ndimage.gaussian_filter(inside, 1.2) - 0.5
    depth += random.uniform(-0.3, 0.3) + random.uniform(0, 0.1) * patches
    if random.random() < 0.3:  # some tools follow the cortex into the sulci
        near_surface = ndimage.gaussian_filter(inside, 2.5) < random.uniform(0.8, 0.99)
        depth -= np.clip(1.6 - mixture, 0, 1) * near_surface
    return np.clip(0.5 + 4 * depth, 0, 1) * (ndimage.maximum_filter(inside, 5) > 0.5)


def _misplace(brain: np.ndarray, random: Generator) -> np.ndarray:
    """Contrast and outline move the affine fit a little, and its overall scale most."""
    matrix = np.eye(3) * random.normal(1, 0.015) + random.normal(0, 0.012, (3, 3))
    centre = (np.array(brain.shape) - 1) / 2
    offset = centre - matrix @ centre + random.normal(0, 0.5, 3)
    moved = ndimage.affine_transform(brain, matrix, offset, output=np.float32, order=2)
    return np.where(moved > 0.01, moved, 0)  # the spline rings in the background
