"""The `cuda` device's own logic, without a GPU: a stand-in for CuPy passes its calls on to OpenCL.

It shows that arguments, copies and graph replays are put together rightly. It cannot show that CuPy behaves so.
"""

import contextlib
import importlib
import sys
import types
from unittest import mock

import numpy as np
import pytest

import netkiln as nk
from netkiln.devices import choose
from netkiln.devices.gpu.writer import source_file
from netkiln.graph.primitives import stored
from netkiln.graph.program import Program


def stand_in(queue, log, capability, version):
    import pyopencl as cl

    buffers, streams = {}, []

    def memory(size):
        if size > 2**30:
            raise type("CUDARuntimeError", (RuntimeError,), {"status": 2})
        buffers[len(buffers) + 1] = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
        return len(buffers)

    class Array:
        def __init__(self, shape, dtype, data, start=0):
            self.size, self.dtype, self.data, self.start = shape[0], dtype, data, start

        def __getitem__(self, part):
            picked = range(self.size)[part]
            return Array((len(picked),), self.dtype, self.data, self.start + picked.start * self.dtype.itemsize)

        def get(self):
            log.append("wait")
            values = np.empty(self.size, self.dtype)
            cl.enqueue_copy(queue, values, buffers[self.data.ptr], src_offset=self.start)
            return values

        def set(self, values):
            assert (values.shape, values.dtype) == ((self.size,), self.dtype)
            cl.enqueue_copy(queue, buffers[self.data.ptr], values, dst_offset=self.start)

    class Stream(contextlib.AbstractContextManager):
        def __init__(self, non_blocking):
            self.captured = None

        def __enter__(self):
            streams.append(self)
            return self

        def __exit__(self, *error):
            streams.pop()

        def synchronize(self):
            log.append("wait")

        def begin_capture(self):
            self.captured = []

        def end_capture(self):
            return types.SimpleNamespace(launch=lambda stream: [log.append("graph"), *(x() for x in self.captured)])

    def module(code):
        program = cl.Program(queue.context, code.replace(source_file("cuda.h"), source_file("opencl.h"))).build(["-w"])

        def function(name):
            kernel = cl.Kernel(program, name)

            def call(grid, block, arguments):
                def launch():
                    values = [buffers[int(x)] if isinstance(x, np.uint64) else x for x in arguments]
                    kernel(queue, (grid[0] * block[0],), block, *values)

                return launch() if streams[-1].captured is None else streams[-1].captured.append(launch)

            return call

        return types.SimpleNamespace(get_function=function)

    facts = {"name": b"Stand-in", "totalGlobalMem": 2**33, "major": capability[0], "minor": capability[1]}
    runtime = types.SimpleNamespace(
        getDeviceCount=lambda: 1, getDeviceProperties=lambda i: facts, runtimeGetVersion=lambda: version
    )
    cuda = types.SimpleNamespace(
        runtime=runtime,
        Stream=Stream,
        Device=contextlib.nullcontext,
        Memory=memory,
        MemoryPointer=lambda number, offset: types.SimpleNamespace(ptr=number),
    )
    return types.SimpleNamespace(cuda=cuda, ndarray=Array, RawModule=module)


def card(log, capability=(9, 0), version=13000):
    with mock.patch.dict(sys.modules, cupy=stand_in(choose("opencl").queue, log, capability, version)):
        sys.modules.pop("netkiln.devices.cuda", None)
        (device,) = importlib.import_module("netkiln.devices.cuda").find()
    return device


def test_an_old_card_is_sent_to_cuda_12(opencl):
    assert "compute capability 7.0, and CUDA 13 needs 7.5" in card([], (7, 0)).fault()
    assert card([], (7, 0), 12090).fault() == card([], (7, 5)).fault() == ""


def test_a_model_trains_through_captured_graphs(opencl):
    device = card(log := [])
    device.self_test()

    x = np.random.default_rng(0).normal(size=(50, 3))
    models = [nk.Sequential([nk.Dense(4), nk.Dense(1)], device="numpy", seed=0) for _ in range(2)]
    models[0]._placement.device = device
    for model in models:
        model.fit(x, x[:, 0], batch_size=8, epochs=2, progress=False)
    for found, expected in zip(*(each.get_weights() for each in models), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert log.count("graph") >= 13  # of the 14 steps, only the first is launched kernel by kernel
    with pytest.raises(MemoryError, match="cuda ran out of memory"):
        device.empty(2**30, "float32")


def test_a_call_waits_once(opencl):
    device, count = card(log := []), stored("count", (), "float32")
    arrays, program = (
        {"count": device.upload(np.zeros(1, "float32"))},
        device.compile(Program([], [(count, count + 1)])),
    )
    log.clear()
    program.run(arrays, range(3))
    assert log == ["graph", "graph", "wait"]
    assert arrays["count"].read() == 3
