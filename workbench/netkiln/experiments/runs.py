"""`Runs`: a folder of model files, each with the record of how it was trained. Several processes may share one."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netkiln.arguments import advising
from netkiln.data import Dataset
from netkiln.errors import OptionError
from netkiln.experiments.folder import RunFolder
from netkiln.experiments.record import NOTE, SCOPE, differences
from netkiln.model.loading import load
from netkiln.model.model import Model

if TYPE_CHECKING:
    from pandas import DataFrame

_IN_TABLE = ("optimizer", "learning_rate", "batch_size", "epochs", "seed", "device", "fingerprint")


@advising
class Runs:
    """A folder of trained models, each with the record of how it was trained.

    Each run is an ordinary model file, `NAME.nk.h5`. The folder has no index and no lock: each call looks at the files
    as they are now. So several programs can share it, and you can copy, rename or delete its files by any means.

    Args:
        folder: The folder. By default it is `runs` in the working folder, where sweeps and the screen keep theirs.

    Example:
        >>> runs, model = nk.Runs(), nk.Sequential([nk.Dense(1)], input_shape=(1,))
        >>> name = runs.keep(model, ([[1.0]], [2.0]), name="first")
        >>> list(runs.table.index)
        ['first']
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._files = RunFolder(folder)

    @property
    def folder(self) -> Path:
        """The path of the folder."""
        return self._files.path

    @property
    def table(self) -> "DataFrame":
        """A DataFrame with a row for each run, by name and oldest first.

        It has the run's data, network, status, the scores of the weights that it has, its main settings, seed, device,
        time, sweep, size and file. `fingerprint` is a hash of the encoded training and validation rows and of their
        preprocessing, including the positive class: scores compare between runs that have the same one. Where there is
        precision, recall or F1, `scored_class` says which class those are of.
        """
        import pandas as pd

        runs = self._files.read()
        scores = dict.fromkeys(name for run in runs for name in run.scores)
        rows = [
            {"network": run.network, "file": str(run.path), "bytes": run.size}
            | vars(run.record)
            | {name: run.settings.get(name) for name in (SCOPE, *_IN_TABLE)}
            | {f"score {name}": value for name, value in run.scores.items()}
            for run in runs
        ]
        last = ("seconds", "created", "sweep", "message", "bytes", "file")
        scope = [SCOPE] * any(run.scope for run in runs)
        columns = ["data", "network", "status", *(f"score {name}" for name in scores), *scope, *_IN_TABLE, *last]
        table = pd.DataFrame(rows, pd.Index([run.name for run in runs], name="name"), columns)
        table["created"] = pd.to_datetime(table["created"], utc=True, format="ISO8601")
        return table.rename(columns=lambda name: name.removeprefix("score "))

    @property
    def size(self) -> int:
        """The bytes that the runs take on the disk."""
        return sum(run.size for run in self._files.read())

    @property
    def problems(self) -> list[str]:
        """A list that says, for each model file that is not in `table`, why it could not be read."""
        return [each for each in self._files.scan() if isinstance(each, str)]

    def history(self, name: str) -> "DataFrame":
        """Gives a run's scores, epoch by epoch.

        Args:
            name: The run's name.

        Returns:
            A DataFrame with a row for each epoch, from 1, and a column for each score.

        Example:
            >>> runs, model, rows = nk.Runs(), nk.Sequential([nk.Dense(1)]), ([[1.0]], [2.0])
            >>> scores = model.fit(*rows, epochs=3, progress=False)
            >>> runs.history(runs.keep(model, rows)).shape
            (3, 1)
        """
        import pandas as pd

        run = self._files.named([name])[0]
        return pd.DataFrame(run.history, pd.RangeIndex(1, len(run.history.get("loss", ())) + 1, name="epoch"))

    def differences(self, *names: str) -> "DataFrame":
        """Shows the settings in which some runs differ.

        Args:
            *names: The names of the runs.

        Returns:
            A DataFrame with a column for each run, and a row for each setting that is not the same in all of them,
            under the name that `nk.sweep` takes.

        Example:
            >>> runs, rows = nk.Runs(), ([[1.0]], [2.0])
            >>> a = runs.keep(nk.Sequential([nk.Dense(4), nk.Dense(1)], input_shape=(1,), seed=0), rows)
            >>> b = runs.keep(nk.Sequential([nk.Dense(8), nk.Dense(1)], input_shape=(1,), seed=0), rows)
            >>> runs.differences(a, b).loc["layers.0.units"].tolist()
            [4, 8]
        """
        import pandas as pd

        runs = self._files.named(names)
        rows = differences(runs)
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="setting"), list(names), dtype=object)

    def keep(self, model: Model, data: Dataset | tuple[Any, Any], *, name: str | None = None) -> str:
        """Saves a model as a new run.

        Args:
            model: The model, as it is now.
            data: The dataset from `nk.data`, or the pair `(x, y)`, that it learned from. Only its name and its
                fingerprint are kept.
            name: The run's name. By default it is the data's name with a number.

        Returns:
            The run's name.

        Example:
            >>> data, model = nk.data.sample("penguins"), nk.Sequential([nk.Dense(3, activation="softmax")])
            >>> history = model.fit(data, progress=False)
            >>> nk.Runs().keep(model, data)
            'penguins-1'
        """
        if not isinstance(model, Model) or not isinstance(data, Dataset | tuple):
            raise OptionError("keep takes a model, and the data from nk.data or the pair (x, y) that it learned from.")
        return self._files.add(model, data, name=name, options={}, status="finished")

    def load(self, name: str, *, device: str = "auto") -> Model:
        """Opens a run's model, and leaves its file as it is.

        Args:
            name: The run's name.
            device: Where the model is to compute.

        Returns:
            The model, ready to predict or to be trained further.

        Example:
            >>> runs = nk.Runs()
            >>> name = runs.keep(nk.Sequential([nk.Dense(1)], input_shape=(1,)), ([[1.0]], [2.0]))
            >>> runs.load(name).layers
            (Dense(1),)
        """
        model = load(self._files.named([name])[0].path, device=device)
        model.notes.pop(NOTE, None)
        return model

    def rename(self, name: str, new_name: str) -> None:
        """Gives a run, and so its file, another name.

        Args:
            name: The run's present name.
            new_name: A name that no other run has.

        Example:
            >>> runs = nk.Runs()
            >>> name = runs.keep(nk.Sequential([nk.Dense(1)], input_shape=(1,)), ([[1.0]], [2.0]))
            >>> runs.rename(name, "baseline")
            >>> list(runs.table.index)
            ['baseline']
        """
        self._files.rename(name, new_name)

    def delete(self, *names: str) -> None:
        """Deletes the files of some runs, for good.

        Args:
            *names: The names of the runs.

        Example:
            >>> runs = nk.Runs()
            >>> name = runs.keep(nk.Sequential([nk.Dense(1)], input_shape=(1,)), ([[1.0]], [2.0]))
            >>> runs.delete(name)
            >>> len(runs)
            0
        """
        self._files.delete(names)

    def __len__(self) -> int:
        return len(self._files.read())

    def __repr__(self) -> str:
        return f"<{len(self):,} runs in {self.folder}>"
