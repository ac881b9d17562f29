"""Saving the model."""

import re
from pathlib import Path

from netkiln.errors import StateError
from netkiln_widgets.experiment import Experiment
from netkiln_widgets.panes.pane import Pane
from netkiln_widgets.writer import Writer


class SavePane(Writer, Pane):
    def __init__(self, experiment: Experiment) -> None:
        Pane.__init__(self, experiment)
        tooltip = "Write the model and its preprocessing to this file"
        Writer.__init__(self, "Model file", "Save", tooltip, self._save, experiment)
        self._saved: tuple[object, ...] = ()

    def refresh(self) -> None:
        setup = self.experiment.setup
        name = re.sub(r"[^\w.-]+", "-", Path(setup.data.name).stem) if setup.data else "model"
        self.show(f"{name}.nk.h5", setup.trained)
        if self._saved != (setup.model, setup.training):
            self._saved = ()
            self.result.show("")

    def _save(self, path: Path) -> str:
        setup = self.experiment.setup
        if setup.model is None:
            raise StateError("There is no network to save.")
        setup.model.save(path.expanduser())
        self._saved = (setup.model, setup.training)
        return f"Saved. A script opens it with nk.load({str(path)!r})."
