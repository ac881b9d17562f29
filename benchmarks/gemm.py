"""Times `nk.gemm` on large float32 matrices: on `cpu` beside NumPy, and on `opencl` beside CLBlast.

    python benchmarks/gemm.py [--device opencl]

CLBlast is the system's library, such as Debian's libclblast1.
"""

import argparse
import ctypes
import ctypes.util
import time

import numpy as np

from turns import Measured, print_row


def _matrices(size):
    return np.random.default_rng(0).standard_normal((2, size, size), "float32")


def _milliseconds(work):
    time.sleep(0.3)  # the other library's threads may still be spinning
    work()
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def machine_rate(size=2048):
    """NumPy's GFLOP/s."""
    a, b = _matrices(size)
    return 2 * size**3 / Measured([_milliseconds(lambda: a @ b) for _ in range(5)], 0).median / 1e6


def _clblast(device, a, b):
    import pyopencl as cl
    import pyopencl.array

    from netkiln.devices import choose

    queue, library = cl.CommandQueue(cl.Context([choose(device).device])), ctypes.util.find_library("clblast")
    multiply, size = ctypes.CDLL(library or "libclblast.so.1").CLBlastSgemm, ctypes.c_size_t(len(a))
    held = [pyopencl.array.to_device(queue, each) for each in (a, b, np.zeros_like(a))]
    row_major, as_it_is = 101, 111

    def work():
        left, right, result = ((ctypes.c_void_p(each.data.int_ptr), ctypes.c_size_t(0), size) for each in held)
        operands = ctypes.c_float(1), *left, *right, ctypes.c_float(0), *result
        where = ctypes.byref(ctypes.c_void_p(queue.int_ptr))
        if status := multiply(row_major, as_it_is, as_it_is, size, size, size, *operands, where, None):
            raise SystemExit(f"CLBlast failed with the status {status}.")
        queue.finish()
        return held[2]

    return work, work().get()


def compare(size, device, rounds):
    import netkiln as nk

    a, b = _matrices(size)
    left, right = (nk.tensor(each, device=device) for each in (a, b))
    peer, expected = (lambda: a @ b, a @ b) if device == "cpu" else _clblast(device, a, b)
    np.testing.assert_allclose(nk.gemm(left, right).numpy(), expected, atol=1e-5 * size)
    times = [(_milliseconds(lambda: nk.gemm(left, right)), _milliseconds(peer)) for _ in range(rounds)]
    ours, theirs = (Measured(each, 0) for each in zip(*times, strict=True))
    print_row(size, *(2 * size**3 / each.median / 1e6 for each in (ours, theirs)), ours.beside(theirs))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 2048, 3001])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    peer = "NumPy" if arguments.device == "cpu" else "CLBlast"
    print_row("size", "netkiln, GFLOP/s", f"{peer}, GFLOP/s", "times its speed", heading=True)
    for size in arguments.sizes:
        compare(size, arguments.device, arguments.rounds)


if __name__ == "__main__":
    main()
