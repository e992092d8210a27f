"""Finding the brain."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cc3d
import deepbet
import fill_voids
import numpy as np
import torch

from brainage_bidsapp.core.errors import UnusableScanError
from brainage_bidsapp.imaging.volume import Volume, blank_blocks

# In a whole head the brain is under half of the non-zero voxels; after stripping, nearly all.
_STRIPPED_SHARE = 0.8
_MIN_BRAIN_ML = 100


@dataclass(frozen=True, kw_only=True)
class BrainMask:
    mask: Volume
    tight: Volume  # without any rim of fluid that another stripping tool has left
    already_stripped: bool


def find_brain(image: Volume, *, skull_strip: str = "auto") -> BrainMask:
    """``auto`` keeps a scan's own outline if it came stripped; ``skip`` and ``force`` insist."""
    non_zero = image.data > 0
    tight = non_zero if skull_strip == "skip" else _deepbet_mask(image.data)
    if tight.sum() * image.grid.voxel_ml < _MIN_BRAIN_ML:
        raise UnusableScanError("No brain was found in the image.")
    stripped = skull_strip != "force" and tight.sum() > _STRIPPED_SHARE * non_zero.sum()
    mask = _largest_solid(non_zero) if stripped else tight
    tight = mask if skull_strip == "skip" else mask & tight
    return BrainMask(
        mask=image.like(mask), tight=image.like(tight), already_stripped=bool(stripped)
    )


def _deepbet_mask(data: np.ndarray) -> np.ndarray:
    extractor = deepbet.BrainExtraction(no_gpu=True)
    for network in (extractor.model, extractor.bbox_model):
        network.to(memory_format=torch.channels_last_3d)
    try:
        # Each network runs once, so TorchScript's profiling pass would be wasted.
        with _one_thread(), torch.jit.optimized_execution(False):
            mask = extractor.postprocess(extractor.run_model(data) > 0.5)
    except (AssertionError, ValueError):  # deepbet's ways of finding nothing
        return np.zeros(data.shape, bool)
    # deepbet completes a brain that has been blanked out, which would hide the loss.
    return fill_voids.fill(mask & ~blank_blocks(data))


@contextmanager
def _one_thread() -> Iterator[None]:
    """Threads change the order of sums, and one flipped voxel would ripple into the age."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _largest_solid(where: np.ndarray) -> np.ndarray:
    return fill_voids.fill(cc3d.largest_k(where, k=1, connectivity=6) > 0)
