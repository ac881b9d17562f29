"""What a sweep and a cross-validation share: they hire workers, hand out orders, and can be followed and stopped."""

import concurrent.futures
import contextlib
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Literal, Protocol

from netkiln.arguments import advising
from netkiln.console import print_safely
from netkiln.devices import choose, host
from netkiln.errors import OptionError
from netkiln.experiments.payload import Payload
from netkiln.experiments.trial import Errand
from netkiln.options import Option
from netkiln.training.settings import waited

_POLL_SECONDS = 0.2
_WORKERS = Option("workers", "integer", optional=True, minimum=1, maximum=1023)


class Workers(Protocol):
    def room(self) -> int: ...

    def submit(self, order: Errand) -> "concurrent.futures.Future[bytes | str]": ...

    def explain(self, error: BaseException) -> str | None:
        """Why an order gave no result. None if its worker was told to end, which stops the work."""

    def close(self) -> None: ...


Hire = Callable[[int], Workers]  # given how many orders there are


def hiring(owner: str, payload: Payload, devices: Iterable[str], workers: Any, client: Any) -> Hire:
    """Checks the options and packs the payload now."""
    if client is None:
        from netkiln.experiments.local import LocalWorkers

        threads, workers = host.threads(), _WORKERS.check(workers, owner)
        is_on_cores = {choose(each).name for each in devices} <= {"cpu", "numpy"}
        most, pieces = workers or (threads if is_on_cores else 1), payload.pack(same_disk=True)  # one keeps a GPU busy
        return lambda orders: LocalWorkers(pieces, count := min(most, orders), max(threads // count, 1))
    # A real client has imported Dask already.
    if not isinstance(client, getattr(sys.modules.get("distributed"), "Client", ())):
        raise OptionError(
            f"client must be a dask.distributed.Client, not {client!r:.80}. Install Dask with: pip install distributed"
        )
    if workers is not None:
        raise OptionError("A cluster has its own workers. Give client or workers, not both.")
    from netkiln.experiments.cluster import ClusterWorkers

    pieces = payload.pack(same_disk=False)
    return lambda _: ClusterWorkers(pieces, client)


@advising
class Workload(ABC):
    def __init__(self, hire: Hire) -> None:
        self.state: Literal["running", "finished", "stopped", "failed"] = "running"
        self.error: BaseException | None = None
        self._hire = hire
        self._waiting: deque[tuple[Any, Errand]] = deque()  # each with the key that `_receive` is given
        self._stopped, self._ended = False, threading.Event()

    @property
    @abstractmethod
    def progress(self) -> tuple[int, int]: ...

    def stop(self) -> None:
        """Ends a sweep or a cross-validation that was started with `wait=False`.

        The trials or folds that are under way are dropped, and those that have ended are kept.

        Example:
            >>> data, model = nk.data.sample("penguins"), nk.Sequential([nk.Dense(3, activation="softmax")])
            >>> result = nk.sweep(model, data, epochs=100_000, wait=False)
            >>> result.stop()
            >>> result.wait(), result.state
            (True, 'stopped')
        """
        self._stopped = True

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until a sweep or a cross-validation that was started with `wait=False` has ended.

        Args:
            timeout: The most seconds to wait. By default there is no limit.

        Returns:
            Whether it has ended.

        Example:
            >>> data, model = nk.data.sample("penguins"), nk.Sequential([nk.Dense(3, activation="softmax")])
            >>> result = nk.sweep(model, data, wait=False)
            >>> result.wait(), result.progress
            (True, (1, 1))
        """
        return waited(self._ended.wait, timeout)

    def _propose(self) -> None:  # noqa: B027 (it is optional)
        """Queues any orders that follow from the results so far."""

    @abstractmethod
    def _receive(self, key: Any, outcome: bytes | str) -> None:
        """Text is the reason why there is no result."""

    def _start(self) -> None:
        threading.Thread(target=self._work, args=[lambda: None], name="netkiln workload", daemon=True).start()

    def _complete(self, name: str, unit: str, progress: bool) -> None:
        """On this thread, with a line such as "name: 2 of 5 unit"."""
        line = _ProgressLine(self, name, unit)
        try:
            self._work(line.show if progress else lambda: None)
        finally:
            if progress:
                line.finish()
        if self.error:
            raise self.error

    def _work(self, on_change: Callable[[], None]) -> None:
        try:
            with contextlib.ExitStack() as cleanup:
                self._see_through(cleanup, on_change)
            self.state = "stopped" if self._stopped else "finished"
        except KeyboardInterrupt:
            self.state = "stopped"
            raise
        except Exception as error:
            self.state, self.error = "failed", error
        finally:
            del self._hire  # with the packed data
            self._ended.set()

    def _see_through(self, cleanup: contextlib.ExitStack, on_change: Callable[[], None]) -> None:
        workers: Workers | None = None
        running: dict[concurrent.futures.Future[bytes | str], Any] = {}
        while not self._stopped:
            self._propose()
            on_change()
            if self._stopped or not (self._waiting or running):
                return
            if workers is None:  # a sweep that has all its trials already starts none
                done, count = self.progress
                workers = self._hire(count - done)
                cleanup.callback(workers.close)
            for _ in range(min(len(self._waiting), workers.room() - len(running))):
                key, order = self._waiting.popleft()
                running[workers.submit(order)] = key
            for future in concurrent.futures.wait(running, _POLL_SECONDS, "FIRST_COMPLETED").done:
                key = running.pop(future)
                try:
                    outcome: bytes | str | None = future.result()
                except Exception as error:
                    outcome = workers.explain(error)
                self.stop() if outcome is None else self._receive(key, outcome)


class _ProgressLine:
    """A terminal or a notebook gets one line that is redrawn; a log gets a line now and then."""

    def __init__(self, work: Workload, name: str, unit: str) -> None:
        self._work, self._name, self._unit, self._shown, self._shown_at = work, name, unit, "", time.monotonic()
        self._redraws = sys.stdout.isatty() or "ipykernel" in type(sys.stdout).__module__

    def show(self, *, always: bool = False) -> None:
        done, count = self._work.progress
        line = f"[{'#' * (12 * done // count):-<12}] {self._name}: {done:,} of {count:,} {self._unit}"
        if line != self._shown and (always or self._redraws or time.monotonic() - self._shown_at > 5):
            print_safely(f"\r{line} " if self._redraws else line, end="" if self._redraws else "\n")
            self._shown, self._shown_at = line, time.monotonic()

    def finish(self) -> None:
        self.show(always=True)
        if self._redraws:
            print(flush=True)
