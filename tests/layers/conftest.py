import pytest

from netkiln.layers import ACTIVATIONS, LAYERS
from netkiln.training import LOSSES, OPTIMIZERS


@pytest.fixture
def forget(monkeypatch):
    """Undoes the test's registrations when it is called, as a restart would."""
    registries = (LAYERS, ACTIVATIONS, LOSSES, OPTIMIZERS)
    built_in = [dict(each._entries) for each in registries]

    def forget():
        for registry, entries in zip(registries, built_in, strict=True):
            monkeypatch.setattr(registry, "_entries", dict(entries))

    return forget
