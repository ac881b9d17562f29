"""Trials in processes of this machine. They import nothing of the user's script, which so needs no __main__ guard."""

import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import loky
import numpy as np
import psutil

from netkiln.experiments.payload import Payload, unpack
from netkiln.experiments.trial import Errand, run_trial
from netkiln.files import replacing

_THREAD_LIMITS = (
    "NETKILN_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
)  # fmt: skip
_ALIGNMENT = 64
_open: "weakref.WeakSet[LocalWorkers]" = weakref.WeakSet()


class LocalWorkers:
    """Each process has an executor of its own, so that one that dies takes only its own trial with it."""

    def __init__(self, pieces: list[Any], count: int, threads: int) -> None:
        self._count, self._is_closed = count, False
        self._folder = tempfile.TemporaryDirectory(prefix="netkiln-sweep-", ignore_cleanup_errors=True)
        self._path, self._spans = Path(self._folder.name, "payload"), []
        with replacing(self._path) as file:  # the workers map it, and so share one copy of the data
            for piece in pieces:
                start = file.seek(-(-file.tell() // _ALIGNMENT) * _ALIGNMENT)
                self._spans.append((start, start + file.write(piece)))
        self._environment = dict.fromkeys(_THREAD_LIMITS, str(threads))
        self._environment["LOKY_MAX_MEMORY_LEAK_SIZE"] = "1e15"  # a larger model is no leak
        self._latest: dict[Any, Future[bytes | str]] = {}  # of each executor
        _open.add(self)

    def room(self) -> int:
        """How many trials may be under way."""
        return self._count

    def submit(self, order: Errand) -> "Future[bytes | str]":
        for executor, future in list(self._latest.items()):
            if future.done() and future.exception():
                executor.shutdown(kill_workers=True)
                del self._latest[executor]
        executor = next((each for each, future in self._latest.items() if future.done()), None)
        if executor is None:
            begin = {"initializer": _begin, "initargs": (os.getpid(), self._folder.name)}
            executor = loky.ProcessPoolExecutor(1, env=self._environment, **begin)
        self._latest[executor] = executor.submit(_run, self._path, tuple(self._spans), order)
        _close_at_exit()
        return self._latest[executor]

    def explain(self, error: BaseException) -> str | None:
        if self._is_closed or "SIGTERM" in str(error):  # as when Jupyter shuts a kernel down
            return None
        return "Its process died, as one does that runs out of memory. Fewer workers= need less."

    def close(self) -> None:
        self._is_closed = True
        for executor in list(self._latest):
            executor.shutdown(kill_workers=True)
        self._folder.cleanup()


@functools.cache
def _close_at_exit() -> None:
    """Python would wait for trials whose results nobody takes. This comes before that wait, and `atexit` after it."""

    def close() -> None:
        for each in list(_open):
            each.close()

    threading._register_atexit(close)  # type: ignore[attr-defined]


def _begin(parent: int, folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the sweep, or for another cell of its notebook
    threading.Thread(target=_end_with, args=(parent, folder), daemon=True).start()


def _end_with(parent: int, folder: str) -> None:
    """A kernel that is killed cannot stop its workers."""
    if sys.platform == "win32":  # where a parent's id outlasts it, and a file that is mapped cannot be deleted
        with contextlib.suppress(psutil.Error):
            psutil.Process(parent).wait()
        with contextlib.suppress(OSError):
            tidy = "import shutil, sys, time; time.sleep(2); shutil.rmtree(sys.argv[1], ignore_errors=True)"
            subprocess.Popen([sys.executable, "-I", "-c", tidy, folder], creationflags=subprocess.CREATE_NO_WINDOW)
    else:
        while os.getppid() == parent:
            time.sleep(0.5)
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


@functools.cache
def _payload(path: Path, spans: tuple[tuple[int, int], ...]) -> Payload:
    mapped = np.memmap(path, np.uint8, "c").data
    return unpack(mapped[start:stop] for start, stop in spans)


def _run(path: Path, spans: tuple[tuple[int, int], ...], order: Errand) -> bytes | str:
    return run_trial(functools.partial(_payload, path, spans), order)
