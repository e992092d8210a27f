import numpy as np
import pytest

from brainage_bidsapp.core.errors import UnusableScanError
from brainage_bidsapp.models import pyment
from brainage_bidsapp.models.pyment import MODEL
from brainage_bidsapp.models.record import Prepared, Runtime
from tests import standins
from tests.models import parity


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    models_dir = tmp_path_factory.mktemp("models")
    standins.write_pyment(models_dir)
    return Runtime(models_dir=models_dir)


def test_small_input_matches_the_authors_and_keras(runtime, marked_brain, monkeypatch):
    small = (0.25 * np.abs(standins.draw("input", (39, 52, 40)))).astype(np.float32)
    monkeypatch.setattr(pyment, "network_input", lambda brain: small)
    age = MODEL.predict(Prepared(path=marked_brain), runtime).age_years
    assert age == pytest.approx(standins.expected("pyment", "expected_small")["output"], abs=1e-3)
    assert age == pytest.approx(3 + standins.keras_pyment()(small[None]).numpy().item(), abs=1e-3)


@pytest.mark.parametrize(("subject", "model"), [(1, MODEL), (2, pyment.FREESURFER_MODEL)])
def test_real_brains(runtime, sample_brains, monkeypatch, subject, model):
    case = parity.case("pyment", subject, "reoriented_LAS")
    calls = parity.spy_on_networks(monkeypatch)
    prediction = model.predict(Prepared(path=sample_brains[case["file"]]), runtime)
    parity.assert_matches(calls[0][0], case["input"])
    assert prediction.age_years == pytest.approx(case["output"], abs=1e-3)


def test_orientation_crop_and_scaling(runtime, marked_brain, monkeypatch):
    calls = parity.spy_on_networks(monkeypatch, outputs=[40.0])
    assert MODEL.predict(Prepared(path=marked_brain), runtime).age_years == 43
    volume = calls[0][0]
    assert volume.shape == (167, 212, 160)
    assert volume[90 - 30 - 6, -60 + 126 - 2, 10 + 72] == pytest.approx(200 / 255)


@pytest.mark.parametrize(("output", "limit"), [(-7.0, 3), (0.01, 3), (92.0, 95), (300.0, 95)])
def test_saturation_is_not_an_age(runtime, marked_brain, monkeypatch, output, limit):
    parity.spy_on_networks(monkeypatch, outputs=[output])
    with pytest.raises(UnusableScanError, match=f"saturated at {limit},"):
        MODEL.predict(Prepared(path=marked_brain), runtime)
