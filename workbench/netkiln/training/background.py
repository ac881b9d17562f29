"""Training in a background thread, which can be paused and stopped."""

import atexit
import threading
from collections.abc import Callable, Sequence
from typing import Literal

from netkiln.training.callbacks import Callback, Logs, Progress
from netkiln.training.loop import History, Session

RunState = Literal["preparing", "running", "paused", "finished", "stopped", "failed"]


class Run:
    """What `model.start` returns. Only `wait` blocks; a pause or a stop takes effect within about 50 ms."""

    def __init__(
        self,
        session: Session,
        callbacks: Sequence[Callback],
        listener: Callable[["Run"], object] | None,
        release: Callable[[], None],
    ) -> None:
        self.state: RunState = "preparing"
        self.progress = Progress(session.epochs)
        self.history: History = session.history
        self.error: BaseException | None = None
        self.warnings: list[str] = []
        self._session, self._listener, self._release = session, listener, release
        self._stopped = False
        self._going = threading.Event()
        self._going.set()
        self._thread = threading.Thread(target=self._work, args=[callbacks], name="netkiln training", daemon=True)
        atexit.register(self._shut_down)
        self._thread.start()

    def pause(self) -> None:
        if not self._stopped:
            self._going.clear()

    def resume(self) -> None:
        self._going.set()

    def stop(self) -> None:
        """Ends the run. The model keeps what it has learned."""
        self._stopped = True
        self._going.set()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until the run has ended, or for `timeout` seconds, and returns whether it has ended."""
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def __repr__(self) -> str:
        ending = f": {self.error}" if self.error else ""
        return f"<Run {self.state} at epoch {self.progress.epoch:g} of {self.progress.epochs}{ending}>"

    def _shut_down(self) -> None:
        # Python must not free the arrays while compiled code is still at work on them.
        self.stop()
        self.wait()

    def _announce(self, state: RunState) -> None:
        self.state = state
        if self._listener:
            self._listener(self)

    def _between_calls(self) -> None:
        if not self._going.is_set():
            self._announce("paused")
            self._going.wait()
        if self._stopped:
            self._session.model.stop_training = True
        else:
            self._announce("running")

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

    def on_train_begin(self, logs: Logs) -> None:
        self.run._between_calls()

    def on_progress(self, progress: Progress) -> None:
        self.run.progress = progress
        self.run._between_calls()
