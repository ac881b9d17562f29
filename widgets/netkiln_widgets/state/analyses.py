"""Slow work on the present weights, done in the background. What was made of other weights is never given out."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import netkiln as nk
from netkiln.captured_warnings import caught_warnings
from netkiln.data import Dataset
from netkiln_widgets.state.experiment import Experiment, explain
from netkiln_widgets.state.weights import Numbers

Work = Callable[[nk.Model, Any], Any]  # of the model and its dataset


class Computed(NamedTuple):
    """While the work goes on, it has neither a value nor an error."""

    value: Any = None
    error: str = ""
    warnings: tuple[str, ...] = ()


@dataclass
class _Analysis:
    settings: tuple[Any, ...]
    future: Future[None] | None = None
    found: Computed = field(default_factory=Computed)


class Analyses:
    """Call it with the experiment's lock held, as a pane's `refresh` is."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._subject = experiment, tuple[object, ...]()
        self._kept: dict[Hashable, _Analysis] = {}
        self._workers = ThreadPoolExecutor(2, "netkiln-results")  # so that work that is out of date holds nothing up

    def follow(self) -> None:
        """Forgets all if the weights, the data or the device are others now."""
        setup = self._experiment.setup
        now = (setup.model, setup.trained_numbers, setup.loaded, setup.model and setup.model.device)
        if now != self._subject:
            self._subject = now
            self.forget()

    def forget(self) -> None:
        for each in filter(None, (each.future for each in self._kept.values())):
            each.cancel()
        self._kept = {}

    def of(
        self,
        owner: Hashable,
        work: Work,
        settings: tuple[Any, ...],
        *,
        needs_data: bool = True,
        copy: nk.Model | None = None,
    ) -> Computed:
        """Starts the work unless its owner has done so with equal settings. The screen is redrawn when it ends.

        A `copy` takes the place of the screen's model.
        """
        self.follow()
        setup, known = self._experiment.setup, self._kept.get(owner)
        model, numbers, settings = copy or setup.model, None if copy else setup.trained_numbers, (*settings, copy)
        if not (model and (setup.data or not needs_data) and (copy or numbers)):
            return Computed()
        if known is None or known.settings != settings:
            if known and known.future:
                known.future.cancel()
            known = self._kept[owner] = _Analysis(settings)
            known.future = self._workers.submit(self._do, known, work, model, setup.data, numbers)
        return known.found

    def _do(
        self, analysis: _Analysis, work: Work, model: nk.Model, data: Dataset | None, numbers: Numbers | None
    ) -> None:
        try:
            with caught_warnings() as caught:
                value = work(model, data)
            found = Computed(value, warnings=tuple(dict.fromkeys(caught)))
        except Exception as error:  # it is shown in place of the result
            found = Computed(error=explain(error))
        with self._experiment._lock:
            if all(analysis is not each for each in self._kept.values()):
                return
            if model._closed or numbers is None or numbers.are_those_of(model):
                analysis.found = found
                self._experiment.publish()
            else:  # a cell is changing the weights, and the screen is redrawn when that ends
                self._kept = {}
