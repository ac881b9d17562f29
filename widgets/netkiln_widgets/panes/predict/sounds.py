"""Dropped sounds, each with a player, the picture that the model gets of it, and the answer."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray
from PIL import Image

import netkiln as nk
from netkiln.data.audio.preprocessing import SoundPreprocessing
from netkiln.drawing.blocks import Block, Figure
from netkiln.drawing.images import address_of
from netkiln.drawing.svg import shortened
from netkiln_widgets.panes.predict.dropped import DroppedMode
from netkiln_widgets.panes.predict.verdicts import Panels, verdicts

_SIZE, _MOST_SAMPLES = (300, 72), 500_000


@dataclass(frozen=True)
class _Audio:
    samples: NDArray[Any]
    rate: int

    def text(self) -> str:
        return ""

    def html(self) -> str:
        soundfile.write(wav := io.BytesIO(), self.samples[:_MOST_SAMPLES].clip(-1, 1), self.rate, format="WAV")
        return f'<audio controls src="data:audio/wav;base64,{base64.b64encode(wav.getvalue()).decode()}"></audio>'


class SoundsMode(DroppedMode):
    title, tooltip, things = "Sounds", "Drop sounds, and see what the model makes of each", "sounds"

    @staticmethod
    def suits(model: nk.Model) -> bool:
        return isinstance(model.preprocessing, SoundPreprocessing)

    @property
    def _known(self) -> SoundPreprocessing:
        assert isinstance(self.model.preprocessing, SoundPreprocessing)
        return self.model.preprocessing

    def read(self, path: Path) -> Any:
        return self._known.read(path)

    def cards(self, rows: Any, *settings: Any) -> list[Block]:
        clip, cards = self._known.clip, list[Block]()
        for sound, answer in zip(rows.sounds, verdicts(self.model, rows), strict=True):
            wave = clip._wave(sound)
            figure = Figure(shortened(Path(sound.name).name, 40), _drawn(clip.of_waves([wave], 1)[0]))
            cards.append(Panels([[figure, _Audio(wave, clip.rate)], answer]))
        return cards


def _drawn(features: NDArray[Any]) -> str:
    """A spectrogram (steps, bands) with its low notes at the bottom; or the outline of a wave (samples, 1)."""
    if features.shape[1] == 1:
        peaks = np.array([each.max() for each in np.array_split(abs(features), min(_SIZE[0], len(features)))])
        features = 1.0 * (abs(np.linspace(-1, 1, _SIZE[1])) * peaks.max() <= peaks[:, None])
    levels = 255 * (features - features.min()) / (np.ptp(features) or 1)
    return address_of(Image.fromarray(levels.T[::-1].astype(np.uint8)).resize(_SIZE, Image.Resampling.BILINEAR))
