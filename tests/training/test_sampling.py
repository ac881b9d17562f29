"""`model.sample`, against the decoder or the generator run by itself."""

import numpy as np
import pytest

import netkiln as nk
from generative import Coding, Contest, gan, vae

RANDOM = np.random.default_rng(0)


def test_a_vae_decodes_normal_codes_in_the_shape_of_its_input_also_after_loading(device, tmp_path):
    model, decoder = vae(device)
    expected = decoder.predict(np.random.default_rng(3).standard_normal((5, 2))).reshape(5, 8, 8, 1)
    np.testing.assert_allclose(model.sample(5, seed=3), expected, atol=1e-6)
    model.save(tmp_path / "vae.h5")
    codes = np.random.default_rng(3).standard_normal((5, 2))
    np.testing.assert_allclose(nk.load(tmp_path / "vae.h5", device=device).sample(codes=codes), expected, atol=1e-6)


def test_a_flat_vae_samples_without_its_dropout():
    layers = [nk.Dense(4), nk.Dropout(0.5), Coding(), nk.Dropout(0.5), nk.Dense(3)]
    model, codes = nk.Sequential(layers, input_shape=(3,), device="numpy"), RANDOM.normal(size=(4, 2))
    kernel, bias = model.get_weights()[-2:]
    np.testing.assert_allclose(model.sample(codes=codes), codes @ kernel + bias, atol=1e-5)


@pytest.mark.parametrize("uniform", [False, True])
def test_a_gan_draws_its_codes_as_its_step_does(uniform, tmp_path):
    model, generator = gan(Contest(uniform=uniform))
    model.save(tmp_path / "gan.h5")
    random = np.random.default_rng(1)
    codes = 2 * random.random((6, 3)) - 1 if uniform else random.standard_normal((6, 3))
    made = nk.load(tmp_path / "gan.h5", device="numpy").sample(6, seed=1)
    np.testing.assert_allclose(made, generator.predict(codes), atol=1e-6)


def test_models_that_only_use_noise_are_refused():
    class Denoising(nk.TrainingStep):
        def losses(self, model, x, y, context):
            return (model(x + context.normal(x)) - x) ** 2

    halves = [nk.Sequential([nk.Dense(2)]), nk.Sequential([nk.Dense(3)])]
    denoiser = nk.Sequential(halves, input_shape=(3,), device="numpy")
    denoiser.fit(RANDOM.normal(size=(4, 3)), step=Denoising(), progress=False)
    x = nk.Input((3,))
    skipping = nk.Model(x, nk.Dense(3)(Coding()(x)) + x, device="numpy")
    classifier = nk.Sequential([Coding(), nk.Dense(1)], input_shape=(3,), device="numpy")
    for model in (denoiser, skipping, classifier):
        with pytest.raises(nk.NetkilnError, match="Only a VAE or a GAN"):
            model.sample()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"codes": np.ones((2, 3))}, r"codes of shape \(rows, 2\), not \(2, 3\)"),
        ({"codes": [[np.nan, 0]]}, "codes"),
        ({"codes": [[0, 0]], "count": 2}, "Leave count and seed out"),
        ({"count": 0}, "count"),
    ],
)
def test_bad_arguments_are_named(given, words):
    with pytest.raises(nk.NetkilnError, match=words):
        vae("numpy")[0].sample(**given)
