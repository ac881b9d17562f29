"""A box for a file's name and a button that writes it, without replacing a file unasked."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from netkiln.captured_warnings import caught_warnings
from netkiln.errors import OptionError
from netkiln.keras_hints import _FORMATS
from netkiln_widgets.controls import lazy_widgets
from netkiln_widgets.controls.code_block import CodeBlock
from netkiln_widgets.controls.elements import Words, button, column, on_change, row, set_visible, styled
from netkiln_widgets.controls.path_box import typed_path
from netkiln_widgets.state.experiment import Experiment


class Written(NamedTuple):
    words: str
    code: str = ""  # that uses the file


class FileWriter:
    """`write` does the work, and tells of it. A name that promises another format than `suffix` does is refused."""

    def __init__(
        self,
        label: str,
        verb: str,
        tooltip: str,
        write: Callable[[Path], Written],
        experiment: Experiment,
        suffix: str,
    ) -> None:
        self._label, self._write, self._suffix = label, write, suffix
        self.path = lazy_widgets.Text(description=label, tooltip="Where to write, from the notebook's folder")
        self.path.on_msg(lambda *_: experiment.attempt(self._on_enter))
        self.save = button(verb, tooltip, partial(experiment.attempt, self._ask), "write", icon="save")
        self.replace = button("Replace", "Write over the file", partial(experiment.attempt, self._replace))
        self.cancel = button("Cancel", "Leave the file as it is", partial(experiment.attempt, self.forget))
        self.asking = Words()
        self.result, self.code = Words(), CodeBlock()
        dismiss = button("", "Close this note", partial(experiment.attempt, self.forget), "icon", icon="times")
        self._done = column([row([self.result, dismiss], "spread"), self.code], "success")
        set_visible(self._done, False)
        on_change(self.path, partial(experiment.attempt, self.forget))
        self._buttons = row([self.asking, self.replace, self.cancel], "notice", "spread")
        self.question = column([self._buttons, self._done], "notices")
        self.widget = row([styled(self.path, "field", "inline", "path"), self.save], "save")
        self._proposed, self._told = "", Written("")
        self._existing: Path | None = None

    def show(self, proposal: str, ready: bool) -> None:
        """The box follows the `proposal` until the user types a name of their own."""
        if self.path.value == self._proposed:
            self.path.value = self._proposed = proposal
        self.save.disabled = not ready
        self.asking.show(f"{self._existing} already exists." if self._existing else "")
        set_visible(self._buttons, self._existing and ready)

    def forget(self, _typed: str = "") -> None:
        self._existing = None
        self._tell(Written(""))

    def _on_enter(self) -> None:
        if not self.save.disabled:
            self._ask()

    def _ask(self) -> None:
        self.forget()
        if not self.path.value.strip():
            raise OptionError(f"Type a name in the {self._label} box.")
        path = typed_path(self.path.value)
        if (promised := _promised(path.suffix)) not in (None, _promised(Path(f"_{self._suffix}").suffix)):
            raise OptionError(
                f"{path.name} is a name for {promised}, which this does not write. End it in {self._suffix}."
            )
        if path.expanduser().is_file():
            self._existing = path
        else:
            self._write_and_tell(path)

    def _replace(self) -> None:
        path, self._existing = self._existing, None
        if path:
            self._write_and_tell(path)

    def _write_and_tell(self, path: Path) -> None:
        with caught_warnings() as remarks:  # such as of a name that promises another format
            written = self._write(path)
        self._told = written._replace(words="\n".join([*(f"Warning: {each}" for each in remarks), written.words]))
        self._tell(self._told)

    def _tell(self, written: Written) -> None:
        self.result.show(written.words)
        self.code.show(written.code)
        set_visible(self._done, written.words)


def _promised(suffix: str) -> str | None:
    formats = {**_FORMATS, "HDF5": ".h5 .hdf5", "a table of text": ".csv .tsv", "Python": ".py", "a notebook": ".ipynb"}
    return next((name for name, suffixes in formats.items() if suffix.lower() in suffixes.split()), None)
