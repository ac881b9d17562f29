"""With a GPU, the picker says which device `auto` chose for the model, and why."""

import re

import numpy as np

import netkiln as nk
from widgets.screen_driver import train, type_into


def test_the_picker_follows_auto_from_one_device_to_the_other(pretend_gpu, show):
    x = np.random.default_rng(0).normal(size=(1000, 100)).astype("float32")
    bench, screen = show(data=(x, x[:, 0]), model=nk.Sequential([nk.Dense(300), nk.Dense(1)], seed=0))
    picker = screen.settings.device
    for batch, device in ((40, "cpu"), (500, "cuda")):
        type_into(screen.settings.run_form, "batch_size", str(batch))
        train(screen, 1)
        assert (picker.value, picker.label, bench.model.device) == ("auto", f"auto ({device})", device)
        assert re.search(f"auto is {device}, .* on a batch of {batch} has", picker.tooltip)
    script = bench.code()
    assert script.index("model.fit") < script.index('model.to("cuda")') < script.rindex("model.fit")
