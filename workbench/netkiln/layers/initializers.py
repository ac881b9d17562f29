"""Initial weights. They are drawn by NumPy, so they are the same on every device."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netkiln.errors import OptionError, ShapeError
from netkiln.options import Declared, Registry, option, snake_case

INITIALIZERS: Registry[type["Initializer"]] = Registry(
    "initializer",
    {
        "glorot_uniform": ["xavier", "xavier_uniform"],
        "glorot_normal": ["xavier_normal"],
        "he_uniform": ["kaiming_uniform"],
        "he_normal": ["kaiming", "kaiming_normal"],
        "random_uniform": ["uniform"],
        "random_normal": ["normal"],
    },
)
_TRUNCATED_DEVIATION = 0.8796256610342398  # of a standard normal that is cut off at ±2


class Draw(NamedTuple):
    """What an initializer is asked for. The fans are the inputs and outputs that one weight's unit touches."""

    shape: tuple[int, ...]
    fan_in: int
    fan_out: int
    random: np.random.Generator


class Initializer(Declared):
    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not cls.__name__.startswith("_"):
            INITIALIZERS.add(cls, snake_case(cls.__name__))

    def values(self, draw: Draw) -> NDArray[Any]:
        raise NotImplementedError


class _Scaled(Initializer):
    """Mean 0, and a variance of 1 / (`fans[0]` × fan in + `fans[1]` × fan out). A normal is cut off at ±2σ."""

    fans: ClassVar[tuple[float, float]]
    normal: ClassVar[bool]

    def values(self, draw: Draw) -> NDArray[Any]:
        variance = 1 / (self.fans[0] * draw.fan_in + self.fans[1] * draw.fan_out)
        if not self.normal:
            return draw.random.uniform(-1, 1, draw.shape) * math.sqrt(3 * variance)
        values = draw.random.standard_normal(draw.shape)
        while (outside := np.abs(values) > 2).any():
            values[outside] = draw.random.standard_normal(np.count_nonzero(outside))
        return values * (math.sqrt(variance) / _TRUNCATED_DEVIATION)


class GlorotUniform(_Scaled):
    fans, normal = (0.5, 0.5), False


class GlorotNormal(_Scaled):
    fans, normal = (0.5, 0.5), True


class HeUniform(_Scaled):
    fans, normal = (0.5, 0), False


class HeNormal(_Scaled):
    fans, normal = (0.5, 0), True


class LecunUniform(_Scaled):
    fans, normal = (1, 0), False


class LecunNormal(_Scaled):
    fans, normal = (1, 0), True


class RandomNormal(Initializer):
    """Normal, with the given mean and standard deviation."""

    _: KW_ONLY
    mean: float = option(0.0, "The average of the first weights")
    stddev: float = option(0.05, "How widely the first weights spread around their mean", minimum=0)

    def values(self, draw: Draw) -> NDArray[Any]:
        return draw.random.normal(self.mean, self.stddev, draw.shape)


class RandomUniform(Initializer):
    """Uniform between two bounds."""

    _: KW_ONLY
    minval: float = option(-0.05, "The lowest that a first weight can be")
    maxval: float = option(0.05, "The highest that a first weight can be")

    def values(self, draw: Draw) -> NDArray[Any]:
        if self.minval > self.maxval:
            raise OptionError(f"RandomUniform's minval ({self.minval}) is above its maxval ({self.maxval}).")
        return draw.random.uniform(self.minval, self.maxval, draw.shape)


class Orthogonal(Initializer):
    """A random matrix with orthonormal rows or columns. All axes but the last count as rows."""

    _: KW_ONLY
    gain: float = option(1.0, "What the matrix is multiplied by")

    def values(self, draw: Draw) -> NDArray[Any]:
        rows, columns = math.prod(draw.shape[:-1]), draw.shape[-1]
        q, r = np.linalg.qr(draw.random.standard_normal((max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r))  # QR's own choice of signs would favour some matrices
        return self.gain * (q if rows >= columns else q.T).reshape(draw.shape)


class Identity(Initializer):
    """The identity matrix."""

    _: KW_ONLY
    gain: float = option(1.0, "What the matrix is multiplied by")

    def values(self, draw: Draw) -> NDArray[Any]:
        if len(draw.shape) != 2:
            raise ShapeError(f"The identity initializer makes a matrix, but this weight has the shape {draw.shape}.")
        return self.gain * np.eye(draw.shape[0], draw.shape[1])


class Constant(Initializer):
    """One value everywhere."""

    value: float = option(0.0, "The number that every weight starts as")

    def values(self, draw: Draw) -> NDArray[Any]:
        return np.full(draw.shape, self.value)


class Zeros(Initializer):
    def values(self, draw: Draw) -> NDArray[Any]:
        return np.zeros(draw.shape)


class Ones(Initializer):
    def values(self, draw: Draw) -> NDArray[Any]:
        return np.ones(draw.shape)


def initializer_option(default: str, of: str) -> Any:
    return option(default, f"How {of} starts", choices=INITIALIZERS, advanced=True)
