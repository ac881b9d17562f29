"""Fixtures for every test: the devices, and what a missing requirement means."""

import gc
import os
import random
import secrets
import sys
from concurrent.futures import Future

# Before NumPy loads. The matrices are small, and its idle threads would spin in every process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices import KINDS, choose
from netkiln.devices.numpy import NumpyDevice
from netkiln.layers import ACTIVATIONS, LAYERS
from netkiln.training import LOSSES, METRICS, OPTIMIZERS
from netkiln.training.own_steps import STEPS

os.environ.setdefault("KERAS_BACKEND", "jax")
# Most kernels run for microseconds, and PoCL takes as long again to optimise them. See `optimising`.
os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable")


@pytest.fixture
def optimising(monkeypatch):
    """PoCL builds as it does for users. The table of cases, with every kind of kernel, and real workloads run so."""
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "")


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Undoes a test's registrations when it ends, or earlier when it is called."""
    built_in = [(each, dict(each._entries)) for each in (LAYERS, ACTIVATIONS, LOSSES, METRICS, OPTIMIZERS, STEPS)]

    def forget():
        for registry, entries in built_in:
            monkeypatch.setattr(registry, "_entries", dict(entries))

    forget()
    return forget


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A seed of None draws the same numbers in every run, so that a failure repeats. Set DRAWS for other numbers.

    This is a hook because fixtures that last for a module draw too.
    """
    draws = random.Random(f"{os.environ.get('DRAWS', '')}{item.path.name}{item.name}")
    random.seed(draws.random())  # where Keras gets its seeds
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "randbits", draws.getrandbits)
        patch.setattr(secrets, "randbelow", draws.randrange)
        patch.setattr(np.random.bit_generator, "randbits", draws.getrandbits)
        return (yield)


@pytest.fixture(params=KINDS)
def device(request):
    """The name of each device in turn."""
    return available(request.param)


@pytest.fixture(params=[each for each in KINDS if each != "numpy"])
def compiled(request):
    """Each device that runs netkiln's own kernels."""
    return available(request.param)


@pytest.fixture
def cpu():
    return available("cpu")


@pytest.fixture
def opencl():
    return available("opencl")


@pytest.fixture
def pretend_gpu(monkeypatch):
    """A machine with NVIDIA's driver, whose cuda and cpu are both interpreters. Gives the kinds that were opened."""
    found, opened = {kind: [NumpyDevice()] for kind in ("cpu", "cuda")}, set()
    for kind, (device,) in found.items():
        device.name = kind
    module = sys.modules["netkiln.devices"]
    real = module._found
    monkeypatch.setattr(module, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(module, "_found", lambda kind: opened.add(kind) or found.get(kind) or real(kind))
    return opened


def available(name):
    try:
        choose(name)
    except nk.NetkilnError as error:
        pytest.skip(f"{'needs a GPU: ' * (name == 'cuda')}{error}")
    return name


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, a file's tests share what they compile."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_collection_finish():
    """Keras, JAX and Bokeh bring a million objects, which every full collection of garbage would walk through."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


def _refuse_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and "needs a GPU" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"In CI only a test that needs a GPU may skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip_in_ci((yield))


@pytest.fixture
def orders(monkeypatch):
    """Runs trials in this process, to save the time that others take to start, and lists those that were run."""
    from netkiln.experiments import local, payload, trial

    ran = []

    class Here:
        def __init__(self, pieces, count, threads):
            self.payload, self.room, self.close = payload.unpack(pieces), lambda: count, lambda: None

        def submit(self, order):
            ran.append(order)
            future = Future()
            future.set_result(trial.run_trial(lambda: self.payload, order))
            return future

    monkeypatch.setattr(local, "LocalWorkers", Here)
    return ran
