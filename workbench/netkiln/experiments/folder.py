"""The files of a folder of runs. There is no index and no lock, so several processes can share it."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from netkiln.data import Dataset
from netkiln.errors import FileError, FormatError, OptionError, unknown
from netkiln.experiments.fingerprints import data_fingerprint
from netkiln.experiments.record import SUFFIX, KeptRun, read_run, save_with_record
from netkiln.files import fault_of_name, move, reason
from netkiln.model.model import Model

DEFAULT = "runs"
_UNFIT = re.compile(r'[/\\:*?"<>|\x00-\x1f]')  # in a file's name, on some system
_MOST_NAME_BYTES = 200


class RunFolder:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        if not isinstance(path, str | os.PathLike | None) or "\0" in str(path):
            raise OptionError(f"The folder of the runs must be a path, but is {path!r:.80}.")
        self._given = Path(DEFAULT if path is None else path).expanduser()
        self._home = None if self._given.is_absolute() else (Path.cwd(), Path().stat())
        self._known: dict[str, tuple[Any, KeptRun | str]] = {}  # by file name, with the file's state when it was read
        self._lock = threading.Lock()

    @property
    def path(self) -> Path:
        """A relative one follows the working folder if that is renamed, but not a change to another folder."""
        if self._home is None:
            return self._given
        with contextlib.suppress(OSError):  # it may have been deleted
            if os.path.samestat(Path().stat(), self._home[1]):
                self._home = Path.cwd(), self._home[1]
        return self._home[0] / self._given

    def read(self) -> list[KeptRun]:
        """Every run that can be read, oldest first."""
        runs = [each for each in self.scan() if isinstance(each, KeptRun)]
        return sorted(runs, key=lambda run: (run.record.created, run.name))

    def add(self, model: Model, data: Any, *, name: str | None = None, **facts: Any) -> str:
        """Saves a model as a new run, and returns its name. `facts` are for `save_with_record`."""
        facts |= {"data": data_name(data), "fingerprint": data_fingerprint(data)}
        stem = stem_of(facts["data"]) if name is None else _checked_name(name)
        return self.write(stem, lambda path: save_with_record(model, path, **facts), numbered=name is None).name

    def write(self, stem: str, writer: Callable[[Path], None], *, numbered: bool = True) -> KeptRun:
        """Has a new run's file written, under a name that no other process can take meanwhile."""
        with self._reserved(stem, numbered) as path:
            writer(path)
        return read_run(path)

    def rename(self, name: str, new_name: str) -> None:
        run = self.named([name])[0]
        if new_name != name:
            with self._reserved(_checked_name(new_name), numbered=False) as path:
                move(run.path, path)

    def delete(self, names: Sequence[str]) -> None:
        for run in self.named(names):
            with self._explained():
                run.path.unlink(missing_ok=True)

    def prepare(self) -> None:
        """Makes the folder, or says why runs cannot be kept in it."""
        with self._explained():
            self.path.mkdir(parents=True, exist_ok=True)
        if not os.access(self.path, os.W_OK):
            raise FileError(f"Runs cannot be kept in {self.path}, which is read-only. Choose another folder.")

    @contextlib.contextmanager
    def _reserved(self, stem: str, numbered: bool) -> Iterator[Path]:
        """An empty file holds the name: only one process can create it, and it is not listed."""
        self.prepare()
        with self._explained():
            pattern = re.compile(rf"{re.escape(stem)}-([0-9]+){re.escape(SUFFIX)}")
            number = max((int(found[1]) for found in map(pattern.fullmatch, os.listdir(self.path)) if found), default=0)
            while True:
                number += 1
                path = self.path / (f"{stem}-{number}{SUFFIX}" if numbered else stem + SUFFIX)
                with contextlib.suppress(FileExistsError):
                    path.touch(exist_ok=False)
                    break
                if not numbered:
                    raise OptionError(f"There is a run named {stem!r} already. Choose another name.")
            try:
                yield path
            finally:
                with contextlib.suppress(OSError):
                    if not path.stat().st_size:
                        path.unlink()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except FileError:
            raise
        except OSError as error:
            why = "it is a file" if self.path.is_file() else reason(error)
            raise FileError(f"The folder of runs, {self.path}, cannot be used: {why}.") from None

    def scan(self) -> list[KeptRun | str]:
        """Each file as a run, or as the reason why it is none. Only those that have changed are read again."""
        with self._lock, self._explained():
            known = {}
            for name in sorted(os.listdir(self.path)) if self.path.exists() else ():
                if not name.endswith(SUFFIX) or name.startswith("."):
                    continue
                with contextlib.suppress(FileNotFoundError):  # another process has just renamed or deleted it
                    stat = (self.path / name).stat()
                    state, earlier = (stat.st_ino, stat.st_mtime_ns, stat.st_size), self._known.get(name)
                    if stat.st_size:
                        known[name] = earlier if earlier and earlier[0] == state else _read(self.path / name, state)
            self._known = known
            return [found for _, found in known.values()]

    def named(self, names: Sequence[str]) -> list[KeptRun]:
        runs = {run.name: run for run in self.read()}
        for name in names:
            if not isinstance(name, str) or name not in runs:
                raise OptionError(unknown(f"run in {self.path}", name, runs))
        return [runs[name] for name in names]


def data_name(data: Any) -> str:
    return data.name if isinstance(data, Dataset) else "arrays"


def _read(path: Path, state: Any) -> tuple[Any, KeptRun | str]:
    try:
        return state, read_run(path)
    except FormatError as error:
        return state, str(error)
    except FileError as error:  # to be tried again: on Windows, a file cannot be opened while it is being moved
        return None, str(error)


def stem_of(text: str) -> str:
    stem = re.sub(r"\.\w{1,8}(\.gz)?$", "", re.split(r"[/\\]", text.rstrip("/\\"))[-1])
    return re.sub(r"[^\w-]+", "-", stem).strip("-")[:40] or "run"


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name.strip() or name != name.strip() or name.startswith("."):
        raise OptionError(
            f"A run's name is text that starts with no dot and has no spaces around it, not {name!r:.80}."
        )
    if unfit := _UNFIT.search(name):
        raise OptionError(f"A run's name is also that of its file, so it cannot have {unfit[0]!r} in it.")
    if fault := fault_of_name(name + SUFFIX):
        raise OptionError(f"A run's name is also that of its file, and {fault}.")
    if len(name.encode(errors="replace")) > _MOST_NAME_BYTES:
        raise OptionError(f"A run's name is also that of its file, so it can have {_MOST_NAME_BYTES} bytes at most.")
    return name
