"""The workbench as a notebook sees it."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.core.getipython import get_ipython
from numpy.typing import NDArray

import netkiln as nk
from netkiln.arguments import advising
from netkiln.data import Dataset
from netkiln.errors import NetkilnWarning, OptionError
from netkiln.recipes.templates import FIRST_SAMPLE
from netkiln_widgets.controls.front_end import Request, view_of
from netkiln_widgets.panes.screen import Screen
from netkiln_widgets.sources.kinds import SampleSource
from netkiln_widgets.sources.opening import is_model_file, usable_variables
from netkiln_widgets.state.experiment import Experiment
from netkiln_widgets.storage import model_files, setup_file
from netkiln_widgets.storage.run_store import RunStore
from netkiln_widgets.storage.scripting import script_of
from netkiln_widgets.storage.sweeps import Sweeps

Arrays = NDArray[Any] | tuple[Any, Any] | Mapping[str, Any]
_WITHOUT_WIDGETS = "netkiln workbench (it shows only in a running notebook; `netkiln lab` starts one)"


@advising
class Workbench:
    """A screen on which to build a network, train it and save it.

    It shows when it ends a notebook's cell, or is given to `display`. With no arguments it opens on a sample.

    Args:
        data: A dataset, a DataFrame, an array, a pair of arrays `(x, y)`, or the path of a table, a file of arrays, or
            a folder or archive of images or sounds. For a model with several inputs or outputs, a dict of arrays by
            their names, a pair of such dicts, or an .npz or HDF5 file. It may also be the path of a model or a set-up.
        model: A model, or the path of a netkiln or Keras file. It is trained in place, on any data that suits it.
        runs: The folder in which each run is kept. None means "runs".

    Example:
        >>> bench = nk.Workbench(nk.data.sample("penguins"))
        >>> bench.data.preprocessing.target_names
        ['species']
        >>> bench.model.output_shape  # the screen has chosen a network for the three species
        (3,)
        >>> bench.close()
    """

    def __init__(
        self,
        data: "Dataset | pd.DataFrame | Arrays | str | os.PathLike[str] | None" = None,
        model: "nk.Model | str | os.PathLike[str] | None" = None,
        *,
        runs: "str | os.PathLike[str] | None" = None,
    ) -> None:
        self._experiment = Experiment()
        self._run_store = RunStore(self._experiment, runs)
        self._sweeps = Sweeps(self._experiment, self._run_store)
        self._screen: Screen | None = None
        path = Path(data) if isinstance(data, str | os.PathLike) else None
        if path and path.name.lower().endswith(setup_file.SUFFIX):
            if model is not None:
                raise OptionError("A set-up has layers of its own. Give the set-up or the model, not both.")
            setup_file.open_file(self._experiment, path)
            return
        if path and model is None and is_model_file(path):
            data, model = None, path
        if isinstance(model, str | os.PathLike):
            model_files.open_model(self._experiment, Path(model))
        elif isinstance(model, nk.Model):
            model_files.use_model(self._experiment, model)
        elif model is not None:
            raise OptionError(
                f"model must be an nk.Sequential, an nk.Model or a model file's path, but is a {type(model).__name__}."
            )

        if data is not None:
            variables = usable_variables(getattr(get_ipython(), "user_ns", {}))
            self._experiment.open(data, next((name for name in variables if variables[name] is data), ""))
        elif model is None:
            self._experiment.use_source(SampleSource(FIRST_SAMPLE))

    @property
    def model(self) -> nk.Model | None:
        """The network on the screen, or None while it cannot be built.

        A cell can predict with it during training. Editing a layer or the data makes a new one, so read it again then.
        """
        return self._experiment.setup.model

    @property
    def data(self) -> Dataset | None:
        """The dataset on the screen, or None if there is none or the data is a dict of arrays."""
        return self._experiment.setup.data

    @property
    def runs(self) -> pd.DataFrame:
        """A DataFrame with a row for each run that is kept in the folder, as `nk.Runs().table` gives."""
        return self._run_store.runs.table

    def code(self) -> str:
        """Gives a script that repeats what was done on the screen, as the Code tab does.

        With the same data, device and compiler, the script ends with the same weights. A comment at its top says if it
        will not, and what it needs from you. Before the first run, it does what Train would do.

        Returns:
            The script's text.

        Example:
            >>> bench = nk.Workbench()
            >>> print(next(line for line in bench.code().splitlines() if line.startswith("data")))
            data = nk.data.sample("two-spirals")
            >>> bench.close()
        """
        self._experiment.catch_up()
        return script_of(self._experiment).text

    def save_setup(self, path: str | os.PathLike[str]) -> None:
        """Writes the data's place and options, the layers and the settings to a file, without any weights.

        Whoever opens the file gets the same screen, ready to train. The data's path is stored relative to the file, so
        send the two together.

        Args:
            path: The file to write. Its name ends in .nk.json.

        Example:
            >>> bench = nk.Workbench()
            >>> bench.save_setup("lesson.nk.json")
            >>> again = nk.Workbench("lesson.nk.json")
            >>> [layer.units for layer in again.model.layers]
            [8, 8, 2]
        """
        if remark := setup_file.write(Path(path), self._experiment.setup):
            warnings.warn(remark, NetkilnWarning, stacklevel=2)

    def close(self) -> None:
        """Stops any training and removes the screen.

        Example:
            >>> bench = nk.Workbench()
            >>> bench.close()
            >>> len(bench.data.train), bench.model.input_shape  # the data and the model stay usable
            (700, (2,))
        """
        self._experiment.settled()
        if self._sweeps.sweep:
            self._sweeps.sweep.stop()  # and its checkpoint stays, for the next workbench to offer
        if self._screen:
            self._screen.close()
            self._screen = None
        _shown_by.pop(self, None)

    def _stop(self) -> None:
        self._experiment.stop()
        self._sweeps.stop()

    def _at_stake(self) -> str:
        """What ending the kernel now would lose, as a sentence for the tab that asks before it closes; or nothing."""
        experiment, setup = self._experiment, self._experiment.setup
        if experiment.busy or self._sweeps.running:
            return "Training is still running."
        if experiment.online_is_unsaved:
            return "The copy that has learned online has not been saved."
        is_unsaved = experiment.is_unsaved(setup if setup.trained else experiment.set_aside)
        return "The trained model has not been saved." if is_unsaved else ""

    def _discard(self) -> None:
        """The user has chosen to lose what is at stake, so no later workbench offers it back."""
        if self._screen:
            self._screen.recovery.give_up()

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        shell = get_ipython()
        request = Request.of(shell)
        if request.cell:
            self._succeed(request.cell, request.execution)
        if self._screen is None:
            self._screen = Screen(self._experiment, self._run_store, self._sweeps, shell)
        if hasattr(shell, "kernel"):
            self._screen.plots.leave_still()
        return view_of(self._screen.widget, self._screen.page, _WITHOUT_WIDGETS)

    def _succeed(self, cell: str, execution: str) -> None:
        """Closes the workbenches that only an earlier run of this cell showed: nothing can reach their Stop button."""
        for bench, cells in list(_shown_by.items()):
            if cells.get(cell, execution) != execution:
                del cells[cell]
                if not cells and bench is not self:
                    bench.close()
        _shown_by.setdefault(self, {})[cell] = execution


# For each open workbench, the cells that show it and the execution of each that did.
_shown_by: dict[Workbench, dict[str, str]] = {}
