"""Training in a background thread, which can be paused and stopped."""

import atexit
import math
import threading
from collections.abc import Callable, Sequence
from typing import Literal, Protocol

from netkiln.arguments import advising
from netkiln.devices import forks
from netkiln.training.callbacks import Callback, Progress
from netkiln.training.loop import History, Trained
from netkiln.training.settings import waited

RunState = Literal["preparing", "running", "paused", "finished", "stopped", "failed"]


class Work(Protocol):
    """What a run carries out: a fit's session, or any other work that asks its callbacks before each piece."""

    epochs: int
    warnings: list[str]

    @property
    def model(self) -> Trained: ...

    @property
    def history(self) -> History: ...

    def run(self, callbacks: Sequence[Callback]) -> object: ...


@advising
class Run:
    """Training that goes on in the background, as `model.start` returns it.

    Only `wait` blocks. A pause or a stop takes effect within about 50 ms. Pausing and stepping do not change what the
    model learns.

    Attributes:
        state: `"preparing"`, `"running"`, `"paused"`, `"finished"`, `"stopped"` or `"failed"`.
        progress: The latest `Progress`: the epoch, the loss and the time that is left.
        history: The scores of this run's epochs so far, as `fit` returns them.
        error: The error that ended a failed run, or None. It is kept here, and not raised.
        warnings: The texts of the warnings that `fit` would have given, once the run has ended.

    Example:
        >>> run = nk.Sequential([nk.Dense(1)]).start(np.ones((8, 2)), np.ones(8), epochs=3)
        >>> ended = run.wait()
        >>> run
        <Run finished at epoch 3 of 3>
    """

    def __init__(
        self,
        session: Work,
        callbacks: Sequence[Callback],
        listener: Callable[["Run"], object] | None,
        release: Callable[[], None],
        paused: bool = False,
    ) -> None:
        self.state: RunState = "preparing"
        self.progress = Progress(session.epochs)
        self.history: History = session.history
        self.error: BaseException | None = None
        self.warnings: list[str] = []
        self._session, self._listener, self._release = session, listener, release
        self._stopped, self._paused, self._steps = False, paused, 0
        self._features: tuple[int, int] | None = None  # the rows that the frozen layers have done, and all
        self._orders = threading.Condition()
        self._thread = threading.Thread(target=self._work, args=[callbacks], name="netkiln training", daemon=True)
        atexit.register(self._shut_down)
        forks.in_child(self, Run._left_behind)
        self._thread.start()

    def pause(self) -> None:
        """Holds the training between two steps, until `resume` or `step`.

        Example:
            >>> run = nk.Sequential([nk.Dense(1)]).start(np.ones((8, 2)), np.ones(8), epochs=100_000)
            >>> run.pause()
            >>> run.stop()  # a paused run can be stopped too
            >>> run.wait(), run.state
            (True, 'stopped')
        """
        with self._orders:
            self._paused = True

    def resume(self) -> None:
        """Lets a paused run go on.

        Example:
            >>> run = nk.Sequential([nk.Dense(1)]).start(np.ones((8, 2)), np.ones(8), paused=True)
            >>> run.resume()
            >>> run.wait(), run.state
            (True, 'finished')
        """
        with self._orders:
            self._paused, self._steps = False, 0
            self._orders.notify()

    def step(self) -> None:
        """Takes one more step of the optimizer, and then pauses.

        A step is one batch, or one update of an online method such as RTRL. `run.progress.steps` counts them.

        Example:
            >>> run = nk.Sequential([nk.Dense(1)]).start(np.ones((8, 2)), np.ones(8), batch_size=4, paused=True)
            >>> run.step()
            >>> run.step()  # two batches of four rows are the whole epoch
            >>> run.wait(), run.progress.steps
            (True, 2)
        """
        with self._orders:
            self._paused, self._steps = True, self._steps + 1
            self._orders.notify()

    def stop(self) -> None:
        """Ends the run early.

        The model keeps what it has learned, and a later `fit` goes on from the same step.

        Example:
            >>> run = nk.Sequential([nk.Dense(1)]).start(np.ones((8, 2)), np.ones(8), epochs=100_000)
            >>> run.stop()
            >>> run.wait(), run.state
            (True, 'stopped')
        """
        with self._orders:
            self._stopped = True
            self._orders.notify()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until the run has ended.

        Args:
            timeout: The most seconds to wait. By default there is no limit.

        Returns:
            Whether the run has ended.

        Example:
            >>> run = nk.Sequential([nk.Dense(1)]).start(np.ones((8, 2)), np.ones(8), paused=True)
            >>> run.wait(timeout=0)
            False
            >>> run.resume()
            >>> run.wait()
            True
        """
        return waited(self._has_ended, timeout)

    def _has_ended(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def __repr__(self) -> str:
        ending = f": {self.error}" if self.error else ""
        return f"<Run {self.state} at epoch {self.progress.epoch:g} of {self.progress.epochs}{ending}>"

    def _shut_down(self) -> None:
        # Python must not free the arrays while compiled code is still at work on them.
        self.stop()
        self.wait()

    def _left_behind(self) -> None:
        """In a forked child, which has no thread for the run unless that is the thread that forked."""
        self._orders = threading.Condition()
        if self._thread is not threading.current_thread() and self.state in ("preparing", "running", "paused"):
            self.state = "stopped"

    def _announce(self, state: RunState) -> None:
        self.state = state
        if self._listener:
            self._listener(self)

    def _may_go(self) -> bool:
        return self._stopped or self._steps > 0 or not self._paused

    def _next_order(self) -> float:
        with self._orders:
            if not self._may_go():
                return 0
            self._steps = max(self._steps - 1, 0)
            return 1 if self._paused else math.inf

    def _between_calls(self) -> float:
        """Waits out a pause, and returns how many steps the next call may take."""
        while not (most := self._next_order()):
            self._announce("paused")
            with self._orders:
                self._orders.wait_for(self._may_go)
        if self._stopped:
            self._session.model.stop_training = True
        else:
            self._announce("running")
        return most

    def _work(self, callbacks: Sequence[Callback]) -> None:
        try:
            self._session.run([*callbacks, _Watcher(self)])
            self.warnings = self._session.warnings
        except BaseException as error:  # such as a callback's sys.exit(), which must not leave the state at running
            self.error = error
        finally:
            del self._session  # with the data that it holds on the device
            self._release()
            atexit.unregister(self._shut_down)
        try:
            self._announce("failed" if self.error else "stopped" if self._stopped else "finished")
        except Exception as error:
            self.error, self.state = self.error or error, "failed"


class _Watcher(Callback):
    def __init__(self, run: Run) -> None:
        self.run = run

    def _before_call(self, steps: int) -> float:
        return self.run._between_calls()

    def _on_features(self, done: int, rows: int) -> None:
        self.run._features = done, rows
        self.model.stop_training |= self.run._stopped
        self.run._announce(self.run.state)

    def on_progress(self, progress: Progress) -> None:
        self.run.progress, self.run._features = progress, None
