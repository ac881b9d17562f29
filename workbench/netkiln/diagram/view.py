"""What the three ways to draw a network have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, NamedTuple

from netkiln.diagram.scene import Scene
from netkiln.training.watching.readings import Readings

STYLE = Path(__file__).with_name("diagram.css").read_text(encoding="utf-8")


class Staging(NamedTuple):
    """The room in pixels, and what else decides where things go."""

    width: float
    height: float
    has_data: bool = False
    has_plane: bool = False
    chosen: str = ""  # the name of the recurrent layer to unroll, if it is not the first
    method: str = "bptt"
    truncate: int | None = None
    steps: int | None = None  # of a sequence of any length

    @property
    def is_low(self) -> bool:
        """Whether to do without captions and legends."""
        return self.height < 250


class View(ABC):
    """It is laid out once, and then drawn with the numbers of any moment."""

    name: ClassVar[str]
    cell = ""  # the name of the recurrent layer whose states it shows
    size: tuple[float, float, float]  # its width and height, and by how much it is enlarged

    def __init__(self, scene: Scene, staging: Staging) -> None:
        self.scene, self.staging = scene, staging

    @classmethod
    def suits(cls, scene: Scene) -> bool:
        return True

    @abstractmethod
    def parts(self, readings: Readings) -> Iterable[str]: ...

    @property
    def names(self) -> set[str]:
        """Of the layers whose values it shows."""
        return {each.outline.name for each in self.scene.boxes if each.kind in ("layer", "stretch")}

    def svg(self, readings: Readings, head: str = "") -> str:
        width, height, scale = self.size
        size = f'width="{width * scale:.0f}" height="{height * scale:.0f}" viewBox="0 0 {width:.1f} {height:.1f}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="nk-d" {size}>{head}{"".join(self.parts(readings))}</svg>'
        )
