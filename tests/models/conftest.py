import nibabel as nib
import numpy as np
import pytest

from brainage_bidsapp.models import grid


@pytest.fixture(scope="session")
def sample_brains(real_data, tmp_path_factory):
    """DeepBrainNet's sample brains by file name, in RAS order as preparations leave them."""
    folder, paths = tmp_path_factory.mktemp("brains"), {}
    for source in sorted((real_data / "parity" / "brains").iterdir()):
        lps = nib.load(source).get_fdata(dtype=np.float32)
        paths[source.name] = folder / source.stem
        nib.save(nib.Nifti1Image(lps[::-1, ::-1], grid.RAS_AFFINE), paths[source.name])
    return paths


@pytest.fixture(scope="session")
def marked_brain(tmp_path_factory):
    """A box of 100 with one voxel of 200, at x = 30 (right), y = -60 (back) and z = 10 mm."""
    voxels = np.zeros(grid.SHAPE, np.float32)
    voxels[21:162, 16:200, 2:152] = 100
    voxels[30 + 91, -60 + 126, 10 + 72] = 200
    path = tmp_path_factory.mktemp("marked") / "brain.nii"
    nib.save(nib.Nifti1Image(voxels, grid.RAS_AFFINE), path)
    return path
