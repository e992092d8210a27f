"""Stand-in weights in the published files' formats. What they predict is not an age."""

import csv
import io
import json
import shutil
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from brainage_bidsapp.core.store import checksum_of
from brainage_bidsapp.models import brainagenext, deepbrainnet, grid, preparation_files, pyment

PARITY = Path(__file__).with_name("data") / "parity"
_DEEPSURFER = "deepsurfer-0.1.1a5"
_DEEPSURFER_SUM = "sha256:a45b0f72b240f8078fc90d4b6f9db53e98a77f4f81cf2846b79a1001619e5943"
# Added to each BrainAgeNeXt member's output. The median is the plain recipe; the mean is not.
MEMBER_SHIFTS_YEARS = (4.0, -1.0, 0.0, 2.0, -0.5)


def draw(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)


def tensors(network):
    """The recipe in ``tensors.tsv``, in the network's order."""
    with (PARITY / network / "tensors.tsv").open() as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    drawn = {}
    for row in rows:
        values = draw(row["name"], [int(side) for side in row["shape"].split("x")])
        values = values * float(row["scale"]) + float(row["offset"])
        values = (np.exp(values) if row["transform"] == "exp" else values).astype(np.float32)
        assert values.flat[0] == pytest.approx(float(row["first_value"]), rel=1e-6)
        drawn[row["name"]] = values
    return drawn


def expected(network, name="expected"):
    """What the authors' code gave with those weights."""
    return json.loads((PARITY / network / f"{name}.json").read_text())


def _place(file, models_dir):
    file.path(models_dir).parent.mkdir(parents=True, exist_ok=True)
    return file.path(models_dir)


def _state_dict(network):
    return {name: torch.from_numpy(values) for name, values in tensors(network).items()}


def write_brainagenext(models_dir):
    state = _state_dict("brainagenext")
    for member, shift in zip(brainagenext.MEMBERS, MEMBER_SHIFTS_YEARS, strict=True):
        shifted = {"regression_fc.3.bias": state["regression_fc.3.bias"] + shift}
        torch.save(state | shifted, _place(member, models_dir))


def write_synthstrip(models_dir, state=None):
    checkpoint = {"model_state_dict": state or _state_dict("synthstrip"), "epoch": 1}
    torch.save(checkpoint, _place(preparation_files.SYNTHSTRIP, models_dir))


def keras_pyment():
    """Pyment's network in Keras 2, with the layer names of 2021."""
    keras = pytest.importorskip("tf_keras")
    layers, root = keras.layers, "Regression3DSFCN"
    inputs = keras.Input((None, None, None), name=f"{root}/inputs")
    x = layers.Lambda(lambda volume: volume[..., None], name=f"{root}/expand_dims")(inputs)
    blocks = [(f"block{n}", width, 3) for n, width in enumerate((32, 64, 128, 256, 256), start=1)]
    for name, width, side in (*blocks, ("top", 64, 1)):
        x = layers.Conv3D(width, side, padding="same", name=f"{root}/{name}/conv")(x)
        x = layers.ReLU()(layers.BatchNormalization(name=f"{root}/{name}/norm")(x))
        x = layers.GlobalAveragePooling3D()(x) if name == "top" else layers.MaxPool3D(2)(x)
    model = keras.Model(inputs, layers.Dense(1, name=f"{root}/predictions")(x))
    values = tensors("pyment")
    model.set_weights([values[weight.name] for weight in model.weights])
    return model


def write_pyment(models_dir):
    keras_pyment().save_weights(_place(pyment.WEIGHTS, models_dir))


def write_pyment_without_keras(models_dir):
    """The same weights, for tests that are not about the file's format."""
    import h5py

    with h5py.File(_place(pyment.WEIGHTS, models_dir), "w") as file:
        file.update(tensors("pyment"))


def write_deepbrainnet(models_dir):
    """A whole Keras 2 model, with Adam's moments."""
    import h5py

    keras = pytest.importorskip("tf_keras")
    layers = keras.layers
    backbone = keras.applications.VGG16(include_top=False, weights=None, pooling="avg")
    hidden, output = layers.Dense(1024, "relu", name="dense_3"), layers.Dense(1, name="dense_4")
    model = keras.Sequential([backbone, hidden, layers.Dropout(0.5), output])
    model.set_weights(list(tensors("deepbrainnet").values()))
    model.compile(keras.optimizers.Adam(), "mse")
    model.optimizer.build(model.trainable_variables)
    path = _place(deepbrainnet.WEIGHTS, models_dir)
    model.save(path)
    # TensorFlow 1 gave the variables of a reloaded model the ending _1; TensorFlow 2 never does.
    with h5py.File(path, "r+") as file:
        for layer in file["model_weights"].values():
            for name in list(layer):
                layer.move(name, f"{name}_1")
            names = layer.attrs["weight_names"]
            layer.attrs["weight_names"] = [name.replace("/", "_1/") for name in names]
        assert set(tensors("deepbrainnet")) <= set(_paths(file))


def _paths(file):
    paths = []
    file.visit(paths.append)
    return paths


def write_templates(models_dir, real_data=None):
    """FSL's template from the real data, or else an ellipsoid of the same volume."""
    path = _place(preparation_files.TEMPLATE, models_dir)
    if real_data:
        shutil.copyfile(real_data / "templates" / path.name, path)
    else:
        i, j, k = np.ogrid[-91:91, -109:109, -82:100]
        inside = (i / 70) ** 2 + (j / 88) ** 2 + (k / 71) ** 2 < 1
        nib.save(nib.Nifti1Image(inside.astype(np.uint8), grid.RAS_AFFINE), path)


def real_synthstrip_state(download_dir):
    """Trained weights from the source package of SynthStrip's authors. Skips if pip cannot."""
    archive = download_dir / f"{_DEEPSURFER}.tar.gz"
    if not archive.exists():
        requirement = download_dir / "deepsurfer.txt"
        requirement.write_text(f"deepsurfer==0.1.1a5 --hash={_DEEPSURFER_SUM}\n")
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--retries=1"]
        done = subprocess.run(
            [*pip, "-r", requirement, "-d", download_dir], capture_output=True, text=True
        )
        if not archive.exists():
            pytest.skip(f"pip cannot get {_DEEPSURFER}: {done.stderr.strip()[-200:]}")
    assert checksum_of(archive) == _DEEPSURFER_SUM
    with tarfile.open(archive) as tar:
        content = tar.extractfile(
            f"{_DEEPSURFER}/deepsurfer/resource/models/synthstrip-1.pt"
        ).read()
    stored = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    # The same tensors in the same order, under other names.
    return dict(zip(tensors("synthstrip"), stored["model_state_dict"].values(), strict=True))


def fill_models_dir(models_dir, *, real_data=None, deepsurfer_dir=None):
    """Every fetched model, for use with ``--unverified-weights``.

    Only with ``deepsurfer_dir``, where that package is kept, does SynthStrip find brains.
    """
    write_synthstrip(models_dir, real_synthstrip_state(deepsurfer_dir) if deepsurfer_dir else None)
    write_templates(models_dir, real_data)
    write_brainagenext(models_dir)
    write_pyment(models_dir)
    write_deepbrainnet(models_dir)
    return models_dir
