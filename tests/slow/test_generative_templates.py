"""The VAE and GAN templates learn to draw digits."""

import numpy as np
import pytest

import netkiln as nk


@pytest.mark.parametrize(("name", "epochs"), [("VAE", 40), ("GAN", 300)])
def test_a_saved_model_draws_many_digits_that_are_nearer_to_real_ones_than_their_mean_is(name, epochs, tmp_path):
    digits = nk.data.sample("digits")
    data = nk.data.autoencoding(digits) if name == "VAE" else digits
    nk.template(data, name).replace(epochs=epochs).fit(progress=False).save(tmp_path / "model.nk.h5")
    made = np.reshape(nk.load(tmp_path / "model.nk.h5").sample(200, seed=0), (200, 1, 64))
    real = np.reshape(digits.train.x, (-1, 64))
    distances = np.linalg.norm(made - real, axis=2)
    assert len(set(digits.train.y[distances.argmin(1)])) >= 8
    assert np.median(distances.min(1)) < np.linalg.norm(real.mean(0) - real, axis=1).min()


def test_the_latent_layer_adds_the_closed_form_of_its_divergence():
    model = nk.Sequential([nk.LatentSampling(2, kl_weight=0.3)], input_shape=(3,), seed=0, device="numpy")
    x = np.random.default_rng(0).normal(size=(8, 3))
    kernel, _, other, _ = model.get_weights()
    mean, deviation = x @ kernel, np.exp(x @ other / 2)
    divergence = ((deviation**2 + mean**2 - 1) / 2 - np.log(deviation)).sum(1).mean()
    assert model.evaluate(x, mean)["loss"] == pytest.approx(0.3 * divergence, rel=1e-4)
