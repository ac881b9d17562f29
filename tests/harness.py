"""Runs graphs on a device, with dirty memory, and with guard zones around every result."""

import contextlib
import math
from unittest import mock

import numpy as np

from netkiln import set_threads
from netkiln.devices import choose
from netkiln.devices.cpu import chains, tasks
from netkiln.graph.differentiate import gradients
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program
from netkiln.graph.sizes import evaluate

GUARD = 24


def concrete(shape, sizes):
    return tuple(evaluate(dim, sizes) for dim in shape)


def program_for(outputs):
    return Program([(stored(f"out{i}", each.shape, each.dtype, GUARD), each) for i, each in enumerate(outputs)])


class Runner:
    """Compiles once, and runs for any sizes."""

    def __init__(self, device, outputs):
        self.device, self.outputs = choose(device), outputs
        self.executable = self.device.compile(program_for(outputs))

    def __call__(self, inputs, rows=1, time=1):
        allocate = self.device.allocate

        def dirty(size, dtype):  # all bits set is NaN, which spoils whatever reads it
            array = allocate(size, dtype)
            array.write(np.full(size * dtype.itemsize, 255, np.uint8).view(dtype))
            return array

        shapes = [concrete(each.shape, {"rows": rows, "time": time}) for each in self.outputs]
        with mock.patch.object(self.device, "allocate", dirty):
            results = {
                f"out{i}": self.device.empty(math.prod(shape) + 2 * GUARD, each.dtype)
                for i, (each, shape) in enumerate(zip(self.outputs, shapes, strict=True))
            }
            arrays = {name: self.device.upload(values) for name, values in inputs.items()}
            self.executable.run(arrays | results, range(0, rows, rows), time=time)
        flats = [each.read() for each in results.values()]
        for flat in flats:
            assert (np.concatenate([flat[:GUARD], flat[-GUARD:]]).view(np.uint8) == 255).all(), (
                "a guard was overwritten"
            )
        return [flat[GUARD:-GUARD].reshape(shape) for flat, shape in zip(flats, shapes, strict=True)]


class Traced:
    """A case's value, followed by its gradients for a random upstream gradient."""

    def __init__(self, case, dtype, prefix="in"):
        self.inputs = [stored(f"{prefix}_{i}", shape, dtype) for i, shape in enumerate(case.shapes)]
        value = case.graph(*self.inputs)
        self.upstream = stored(f"{prefix}_upstream", value.shape, value.dtype)
        self.outputs = [value, *gradients(value, self.inputs, self.upstream)]

    def draw(self, seed, **sizes):
        """Numbers that float32 holds exactly, so that both precisions see the same inputs."""
        random = np.random.default_rng(seed)
        return {
            each.setting.array: random.normal(size=concrete(each.shape, sizes)).astype("float32").astype(each.dtype)
            for each in [*self.inputs, self.upstream]
        }


class Table:
    """Many cases as one program."""

    def __init__(self, cases, dtype):
        self.traced = {each.name: Traced(each, dtype, f"case{i}") for i, each in enumerate(cases)}
        self.outputs = [output for each in self.traced.values() for output in each.outputs]

    def results(self, device, all_sizes):
        """For each case's name, its outputs at each of the sizes."""
        run, found = Runner(device, self.outputs), {name: [] for name in self.traced}
        for sizes in all_sizes:
            inputs = {name: x for each in self.traced.values() for name, x in each.draw(0, **sizes).items()}
            results = iter(run(inputs, **sizes))
            for name, each in self.traced.items():
                found[name] += [next(results) for _ in each.outputs]
        return found


@contextlib.contextmanager
def sharing_rows(threads):
    """On `cpu`, threads that outnumber the rows share each of them, however little work it is."""
    limits = {"_SPLIT_COST": chains, "SPLIT_CYCLES": tasks, "PARALLEL_CYCLES": tasks, "TASK_CYCLES": tasks}
    with contextlib.ExitStack() as stack:
        for name, module in limits.items():
            stack.enter_context(mock.patch.object(module, name, 1))
        stack.callback(set_threads, None)
        set_threads(threads)
        yield


def assert_close(actual, expected, tolerance):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(
            got, wanted, rtol=0, atol=tolerance * max(np.abs(wanted).max(initial=0), 1), equal_nan=False
        )
