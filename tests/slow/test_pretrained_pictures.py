"""Each family that takes pictures, with its published weights. They are downloaded."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import netkiln as nk
from netkiln.pretrained.checkpoint import WEIGHTS, CheckpointFiles
from netkiln.pretrained.shortlist import SHORTLIST
from pretrained.checkpoints import photo, recorded
from pretrained.small_hub import write_photos

LISTED = {each.name: each for each in SHORTLIST if each.takes == "pictures"}
OTHERS = ["timm/mobilenetv3_large_100.ra_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224"]


@pytest.mark.parametrize("name", [*LISTED, *OTHERS])
def test_a_photo_gives_what_timm_or_transformers_gives(name, tmp_path):
    Image.fromarray(photo()).save(tmp_path / "photo.png")
    ours, theirs = nk.pretrained(name).predict(tmp_path), recorded(name)
    assert ours.shape == (1, theirs["count"])
    np.testing.assert_allclose(ours[0, :: theirs["step"]], theirs["features"], rtol=0, atol=1e-4)
    if name in LISTED:
        assert round(CheckpointFiles(name, download=False).file(WEIGHTS).stat().st_size / 1e6) == LISTED[name].megabytes


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "timm/mobilenetv3_small_100.lamb_in1k"])
def test_a_model_learns_is_tuned_and_exports(name, tmp_path):
    data, base = nk.data.images(write_photos(tmp_path / "photos")), nk.pretrained(name)
    model = nk.Sequential([base, nk.Dense(2, activation="softmax")], seed=0)
    before = model.fit(data, epochs=30, progress=False)["loss"][-1]
    base.unfreeze(1)
    assert model.fit(data, epochs=2, progress=False)["loss"][-1] < before
    assert model.evaluate(data)["accuracy"] == 1
    model.export(tmp_path / "m.onnx")
    x = model.preprocessing.encode_inputs(data.test.raw)
    (exported,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"input": x})
    np.testing.assert_allclose(exported, model.predict(x), atol=1e-4)
