"""The cpu device keeps a sequence's saved values with the steps first, wherever no kernel could tell."""

import numpy as np
import pytest

from netkiln.devices.cpu.layout import by_steps, kept_by_steps
from netkiln.graph.access import Access
from netkiln.graph.kernels import Kernel
from netkiln.graph.plan import Job
from netkiln.graph.sizes import ROWS, STEP, TIME, evaluate

WHOLE = Access.scratch((ROWS, TIME, 3, 5), "float32")


def is_kept(*accesses):
    kernels = [Kernel(each.shape, stores=[(None, each)]) for each in accesses]
    return WHOLE.buffer in kept_by_steps(Job(kernels, True, {WHOLE.buffer: range(len(kernels))}))


def read(memory, access, sizes):
    indices = np.indices([evaluate(dim, sizes) for dim in access.shape])
    places = sum(index * evaluate(stride, sizes) for index, stride in zip(indices, access.strides, strict=True))
    return memory.ravel()[evaluate(access.offset, sizes) + places]


@pytest.mark.parametrize("step", [STEP, TIME - 1 - STEP, STEP % 2, 1 - STEP % 2, TIME - 1, 0], ids=str)
def test_any_part_of_one_step_reads_the_same_numbers_from_the_transposed_buffer(step):
    random = np.random.default_rng(0)
    for _ in range(50):
        rows, time = int(random.integers(1, 6)), int(random.integers(2, 9))
        sizes = {"rows": rows, "time": time, "step": int(random.integers(time))}
        values, part = random.normal(size=(rows, time, 3, 5)), WHOLE.at(1, step)
        for axis in (1, 2):
            start, stop = sorted(map(int, random.choice(part.shape[axis] + 1, 2, replace=False)))
            part = part.narrow(axis, start, stop - start)
        assert is_kept(part)
        assert np.array_equal(read(values.swapaxes(0, 1), by_steps(part, ROWS), sizes), read(values, part, sizes))


@pytest.mark.parametrize(
    "other",
    [
        WHOLE,
        WHOLE.narrow(1, STEP, 2),
        WHOLE.reshaped((ROWS, TIME * 15)).narrow(1, 15 * STEP + 10, 6),
        WHOLE.reshaped((ROWS, TIME * 15)).narrow(1, STEP, 1),
        WHOLE.reshaped((ROWS * TIME, 15)),
    ],
)
def test_one_kernel_that_reads_across_steps_keeps_the_rows_first(other):
    assert not is_kept(WHOLE.at(1, STEP), other)
