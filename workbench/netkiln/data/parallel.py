"""Works on a large table's columns or pieces side by side. NumPy and Arrow release the GIL as they go."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_FEW_ROWS = 20_000
_MOST_THREADS = 8


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item], rows: int) -> list[Result]:
    """`work` for each item, in order. Threads are used only if each item has enough `rows` to pay for them."""
    if rows < _FEW_ROWS:
        return [work(item) for item in items]
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
