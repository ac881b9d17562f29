"""Downloads, through the hub's own client; and what nk.auto does with pictures."""

import subprocess
import sys

import numpy as np
import pytest

import netkiln as nk

pytest.importorskip("huggingface_hub")
pytest.importorskip("PIL")

from pretrained.small_hub import small_hub, write_photos

NAME = "facebook/dinov2-small"
AUTO = {"device": "numpy", "progress": False}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with small_hub(tmp_path, monkeypatch, [NAME]) as server:
        yield server


def weights(base):
    return np.concatenate([each.ravel() for each in nk.Sequential([base], device="numpy").get_weights()])


def test_it_is_downloaded_once_and_no_code_or_pickle_with_it(hub, tmp_path):
    hub.repositories[NAME] |= {"modeling.py": b"raise SystemExit", "pytorch_model.bin": b"\x80"}
    first = nk.pretrained(NAME)
    asked = [each.rpartition("/")[2] for each in hub.asked if "/resolve/" in each]
    assert set(asked) == {"config.json", "preprocessor_config.json", "model.safetensors"}
    hub.asked.clear()
    for again in (nk.pretrained(NAME), first.replace(), nk.pretrained(tmp_path / "served")):
        np.testing.assert_array_equal(weights(again), weights(first))
    assert hub.asked == []


def test_a_damaged_download_is_noticed_and_not_kept(hub):
    hub.on_weights = lambda contents: contents[:-1] + bytes([contents[-1] ^ 1])
    with pytest.raises(nk.NetkilnError, match=r"is damaged: model\.safetensors does not have the checksum"):
        nk.pretrained(NAME)
    hub.on_weights = bytes
    assert nk.pretrained(NAME).source == NAME


def test_a_wrong_name_and_no_connection_are_told_apart(hub):
    with pytest.raises(nk.NetkilnError, match="the hub has no open model of that name"):
        nk.pretrained("facebook/dino-small")
    with pytest.raises(nk.NetkilnError, match=r"such as 'timm/resnet18\.a1_in1k'"):
        nk.pretrained("resnet18")
    hub.go_offline()
    with pytest.raises(OSError, match=r"could not be downloaded .* Check the connection"):
        nk.pretrained(NAME)


def test_importing_netkiln_imports_no_hub_client():
    code = "import sys, netkiln; sys.exit(bool({'huggingface_hub', 'safetensors', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], cwd=nk.__path__[0] + "/..").returncode == 0


@pytest.mark.parametrize(
    ("size", "pretrained", "words"),
    [((33, 36), True, "could not be downloaded"), ((33, 36), False, "may not use"), ((8, 9), True, "too small")],
)
def test_auto_trains_from_scratch_and_says_why(hub, tmp_path, size, pretrained, words):
    data = nk.data.images(write_photos(tmp_path / "photos", size=size), size=6)
    hub.go_offline()
    model = nk.auto(data, effort=0.04, pretrained=pretrained, **AUTO)
    assert words in model.notes["auto"]["reasons"][0]
    assert nk.RandomTranslation in map(type, model.layers)
    assert model.history["loss"][-1] < model.history["loss"][0] / 2
