import json
import pickle

import numpy as np
import pytest

from brainage_bidsapp.core import errors
from brainage_bidsapp.models.folder import read_model_folder
from brainage_bidsapp.models.keras_model import SCALINGS
from brainage_bidsapp.models.record import Preparation, Prepared, Runtime
from brainage_bidsapp.models.selection import select_models

MANIFEST = {
    "format_version": 1,
    "name": "Mine",
    "keras_file": "model.h5",
    "preparation": "synthstrip-rigid",
    "axes": "LPS",
    "crop": [[60, 62], [150, 153], [80, 84]],  # the marked voxel is number 6 of these 24
    "scaling": "divide-by-max",
    "training_ages_years": [18, 90],
}


def write_folder(folder, package="tf_keras", with_code=False, **entries):
    keras = pytest.importorskip(package)
    manifest = {key: value for key, value in (MANIFEST | entries).items() if value is not None}
    first = keras.layers.Lambda(lambda x: x) if with_code else keras.layers.Activation("relu")
    layers = [keras.Input((2, 3, 4, 1)), first, keras.layers.Flatten(), keras.layers.Dense(1)]
    model = keras.Sequential(layers)
    model.set_weights([50 * np.eye(24)[:, [6]], np.array([7.0])])
    model.save(folder / ("model.keras" if manifest["keras_file"] == "model.keras" else "model.h5"))
    (folder / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8-sig")
    return folder


def select(folder):
    return select_models(
        [str(folder)], models_dir=folder, has_freesurfer=True, allow_unverified=True
    )


def predict(folder, brain):
    model = pickle.loads(pickle.dumps(read_model_folder(folder)))
    return model.predict(Prepared(path=brain), Runtime(models_dir=folder)).age_years


FORMATS = pytest.mark.parametrize(
    ("package", "file"),
    [(p, f) for p in ("tf_keras", "keras") for f in ("model.h5", "model.keras")],
)


@FORMATS
def test_runs_as_its_manifest_says(tmp_path, marked_brain, package, file):
    write_folder(tmp_path, package, keras_file=file)
    model = read_model_folder(tmp_path)
    assert (model.name, model.preparation) == ("mine", Preparation.SYNTHSTRIP_RIGID)
    assert [path.name for path in model.packaged_files] == ["manifest.json", file]
    assert predict(tmp_path, marked_brain) == pytest.approx(57)


@FORMATS
def test_stored_code_is_refused(tmp_path, package, file):
    with pytest.raises(errors.BadInputError, match="holds Python code"):
        read_model_folder(write_folder(tmp_path, package, with_code=True, keras_file=file))


def test_wrong_input_shape(tmp_path, marked_brain):
    write_folder(tmp_path, crop=[[60, 63], [150, 152], [80, 84]])
    with pytest.raises(errors.UnusableScanError, match=r"takes \(2, 3, 4, 1\).*\(3, 2, 4\)"):
        predict(tmp_path, marked_brain)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"format_version": 2}, "format_version"),
        ({"axes": None}, "missing axes"),
        ({"scale": 1}, "unknown scale"),
        ({"axes": "RRS"}, "axes is 'RRS'"),
        ({"name": "../x"}, "letters and digits"),
        ({"preparation": "measures"}, "tight-affine"),
        ({"keras_file": "../model.h5"}, "keras_file"),
        ({"keras_file": "model.pkl"}, "keras_file"),
        ({"keras_file": "other.h5"}, "does not exist"),
        ({"crop": [[0, 183], [0, 9], [0, 9]]}, "crop"),
        ({"training_ages_years": "18-90"}, "training_ages_years"),
        ({"name": "Pyment"}, "another model is called pyment"),
        ({}, "brainage-models fetch /"),  # its preparation needs SynthStrip and the template
    ],
)
def test_faults_are_named_before_any_work(tmp_path, entries, message):
    with pytest.raises(errors.BrainAgeError, match=message):
        select(write_folder(tmp_path, **entries))


def test_scalings():
    brain = np.array([0, 51, 153.0])
    assert {name: scale(brain).tolist() for name, scale in SCALINGS.items()} == {
        "none": [0, 51, 153],
        "divide-by-255": [0, 0.2, 0.6],
        "divide-by-max": [0, 1 / 3, 1],
        "divide-by-mean": [0, 0.5, 1.5],
        "z-score": [-2, -1, 1],
    }
