"""`text`: windows of characters, with the next character as the class of each window or of each step."""

import dataclasses
import io
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.data.dataset import Dataset, Part, Preprocessing
from netkiln.data.encoding.saved import Saved
from netkiln.data.encoding.targets import Targets, WithTargets
from netkiln.data.files import read_bytes
from netkiln.data.limits import MAX_CLASSES, check_fits
from netkiln.data.numeric.windows import WINDOW, Windows
from netkiln.data.reading.options import Reading
from netkiln.data.report import Report, count, quoted
from netkiln.data.splits import DEFAULT_SPLIT, PARTS, Splitter
from netkiln.errors import DataError, FormatError, OptionError, TooLargeError
from netkiln.options import Option

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclasses.dataclass(frozen=True, repr=False)
class TextPassage:
    """Text that stands for all its windows. A plain string would be taken for a path."""

    text: str

    @classmethod
    def of_file(cls, path: str | os.PathLike[str], encoding: str) -> Self:
        try:
            text = io.TextIOWrapper(io.BytesIO(read_bytes(path)), encoding).read()
        except UnicodeError as error:
            raise DataError(
                f"{os.fspath(path)} is not {encoding} text ({error}). Give data.text the right encoding=."
            ) from None
        check_fits(32 * len(text), f"A text of {len(text):,} characters", "Use a part of it.")
        return cls(text)


class TextPreprocessing(WithTargets):
    """A character's id is its place among the classes. `lead` is a window of text, to go before a short prompt."""

    def __init__(self, characters: list[str], lead: str, encoding: str, every_step: bool = False) -> None:
        super().__init__(Targets(["next"], [*characters], None))
        self.lead, self.encoding, self.window, self.every_step = lead, encoding, len(lead), every_step
        self.input_shape, self.input_names = (self.window,), []
        self._points = np.array([ord(each) for each in characters])

    @property
    def output_shape(self) -> tuple[int, ...]:
        return (*[self.window] * self.every_step, self.outputs)

    @property
    def _format(self) -> int:
        return 1 + self.every_step

    def ids(self, text: str) -> NDArray[np.int32]:
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
        ids = np.searchsorted(self._points, points).clip(max=len(self._points) - 1)
        if len(unseen := np.unique(points[self._points[ids] != points])):
            raise DataError(
                f"The text has {quoted(map(chr, unseen))}, but the model knows only the {len(self.classes):,} "
                "characters of the text that it was trained on. Remove or replace the others."
            )
        return ids.astype(np.int32)

    def prompt(self, text: str) -> NDArray[np.int32]:
        """The window that ends with this text."""
        return self.ids((self.lead + text)[-self.window :])

    def read(self, source: Any) -> Any:
        return TextPassage.of_file(source, self.encoding) if isinstance(source, str | os.PathLike) else source

    def encode_inputs(self, raw: Any) -> Any:
        raw = self.read(raw)
        if isinstance(raw, TextPassage):
            return self.part(raw).x
        if not isinstance(raw, list | tuple) or not raw or not all(isinstance(each, str) for each in raw):
            raise DataError(f"This model takes a list of texts or a text file, but got {raw!r:.80}.")
        return np.stack([self.prompt(each) for each in raw])

    def part(self, passage: TextPassage) -> Part:
        """The targets are the characters after the first window: a row for each, or for each whole window of them."""
        ids, window = self.ids(passage.text), self.window
        if not self.every_step:
            return Part(Windows(ids, window, np.arange(window - 1, len(ids) - 1)), ids[window:], passage)
        end = max(len(ids) // window, 1) * window
        return Part(ids[window - 1 : end - 1].reshape(-1, window), ids[window:end].reshape(-1, window), passage)

    def predictions(self, raw: Any, outputs: NDArray[Any], *, probabilities: bool, keep: Sequence[str]) -> "DataFrame":
        """A row for each prompt, or for each target of a text."""
        if self.every_step:
            outputs = outputs.reshape(-1, outputs.shape[-1]) if isinstance(raw, TextPassage) else outputs[:, -1]
        return super().predictions(raw, outputs, probabilities=probabilities, keep=keep)

    def as_part(self, source: Any, y: Any) -> Part | None:
        if not isinstance(passage := self.read(source), TextPassage):
            return None
        if y is not None:
            raise OptionError("A text's targets are its own next characters. Leave y out.")
        return self.part(passage)

    def _described(self) -> list[str]:
        size = len(self.classes)
        return [
            f"Input: {count(self.window, 'character')}, as ids for an Embedding with input_dim={size}",
            f"Predicts the next character{' at every step' * self.every_step}, one of {size:,}: "
            + quoted(self.classes, 20),
        ]

    def _config(self) -> dict[str, Any]:
        config = {"type": "text", "characters": list(self.classes), "lead": self.lead, "encoding": self.encoding}
        return config | ({"every_step": True} if self.every_step else {})

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        characters, lead = saved.distinct("characters", str, least=2, most=MAX_CLASSES), saved.text("lead")
        if any(len(each) != 1 for each in characters) or characters != sorted(characters):
            saved.refuse("characters", "single characters in order")
        if not lead or not set(lead) <= set(characters):
            saved.refuse("lead", "text made of the characters")
        try:
            Reading(encoding=saved.text("encoding"))
        except OptionError as error:
            raise FormatError(f"The saved preprocessing is damaged. {error}") from None
        if not isinstance(every_step := saved.config.get("every_step", False), bool):
            saved.refuse("every_step", "true or false")
        return cls(characters, lead, saved.text("encoding"), every_step)


@dataclasses.dataclass(frozen=True, repr=False)
class TextDataset(Dataset):
    def encoded_with(self, preprocessing: Preprocessing) -> Dataset:
        if self._has(preprocessing):
            return self
        if not isinstance(preprocessing, TextPreprocessing):
            raise DataError(f"{self.name} is text, but the model was fitted on other data. Build a new model.")
        parts: dict[str, Any] = {name: preprocessing.part(getattr(self, name).raw) for name in PARTS}
        return dataclasses.replace(self, preprocessing=preprocessing, **parts)


@advising
def text(
    path: str | os.PathLike[str],
    *,
    window: int = 64,
    split: Sequence[float] = DEFAULT_SPLIT,
    encoding: str = "utf-8-sig",
    positive: str | None = None,
    every_step: bool = False,
) -> Dataset:
    """Makes a dataset from a text file, to predict each next character.

    A row of `x` is the ids of `window` characters, for an `nk.Embedding`, and its class is the character that follows.
    The classes are all the file's characters, and every line end counts as one newline. `model.generate` then writes
    text in the same style. To classify sentences, put them in a column and use `nk.data.table`.

    `model.predict` takes a list of prompts, or a text file. A prompt that is shorter than the window is put after one
    window of the training text, which the model's file holds. A character that the text did not have is refused.

    Args:
        path: The text file.
        window: How many characters the network sees.
        split: The shares of the text for training, validation and test, from its start to its end.
        encoding: The file's encoding. The default is UTF-8, with or without a byte order mark.
        positive: In a text of only two characters, the one that precision, recall and F1 are of.
        every_step: Whether each step of a window has the character after it as a target. The windows then do not
            overlap, so an epoch has `window` times fewer rows, and the last characters of a part, which fill no
            window, are left out. The network must give an output at each step without looking ahead: use
            `return_sequences=True`, or attention with `causal=True`.

    Returns:
        A `Dataset`. Its `preprocessing.outputs` is the number of different characters.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("tale.txt").write_text("abc " * 50)
        >>> data = nk.data.text("tale.txt", window=3)
        >>> data.preprocessing.classes, data.train.x[:1].tolist(), int(data.train.y[0])
        ([' ', 'a', 'b', 'c'], [[1, 2, 3]], 0)
    """
    every_step = Option("every_step", "flag").check(every_step, "text")
    window, splitter = WINDOW.check(window, "text"), Splitter(split, 0, report := Report())
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"text takes the path of a file, but got {path!r:.80}.")
    encoding = Reading(encoding=encoding).encoding or "utf-8-sig"
    whole = TextPassage.of_file(path, encoding).text
    cuts, characters = splitter.cuts(len(whole)), sorted(set(whole))
    if cuts[1] < window + (window if every_step else 1) or len(characters) < 2:
        raise DataError(
            f"{os.fspath(path)} has {count(len(whole), 'character')}, {len(characters):,} of them different, but "
            f"training needs {'two windows' if every_step else 'more than one window'} of {window:,}, "
            "and two that differ. Use a shorter window."
        )
    if len(characters) > MAX_CLASSES:
        raise TooLargeError(
            f"{os.fspath(path)} has {len(characters):,} different characters, but the limit is {MAX_CLASSES:,}. "
            "Check encoding=, or remove the rarest."
        )
    # A prompt is best read as the start of a line, or failing that of a word.
    breaks = (whole.find(mark, window - 1, cuts[1]) + 1 for mark in "\n ")
    end = next(filter(None, breaks), window)
    preprocessing = TextPreprocessing(characters, whole[end - window : end], encoding, every_step).with_positive(
        positive
    )
    parts = [preprocessing.part(TextPassage(whole[max(start - window, 0) : stop])) for start, stop in pairwise(cuts)]
    for name, part, (start, stop) in zip(PARTS, parts, pairwise(cuts), strict=True):
        if stop > start and not len(part):
            report.note(f"The {name} part is shorter than one window, so it has no rows.")
    if unseen := sorted(set(characters) - set(whole[: cuts[1]])):
        report.note(f"The training part never has {quoted(unseen)}.")
    return TextDataset(Path(path).name, parts[0], parts[1], parts[2], preprocessing, report.lines)
