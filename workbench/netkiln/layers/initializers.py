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
    """Uniform around 0, with a variance of 2 / (fan in + fan out)."""

    fans, normal = (0.5, 0.5), False


class GlorotNormal(_Scaled):
    """Normal around 0 and cut off at two standard deviations, with a variance of 2 / (fan in + fan out)."""

    fans, normal = (0.5, 0.5), True


class HeUniform(_Scaled):
    """Uniform around 0, with a variance of 2 / fan in, which suits relu."""

    fans, normal = (0.5, 0), False


class HeNormal(_Scaled):
    """Normal around 0 and cut off at two standard deviations, with a variance of 2 / fan in, which suits relu."""

    fans, normal = (0.5, 0), True


class LecunUniform(_Scaled):
    """Uniform around 0, with a variance of 1 / fan in."""

    fans, normal = (1, 0), False


class LecunNormal(_Scaled):
    """Normal around 0 and cut off at two standard deviations, with a variance of 1 / fan in, which suits selu."""

    fans, normal = (1, 0), True


class RandomNormal(Initializer):
    """Draws the first weights from a normal distribution with the given mean and standard deviation.

    Example:
        >>> layer = nk.Dense(100, kernel_initializer=nk.RandomNormal(stddev=0.2))
        >>> kernel, bias = nk.Sequential([layer], input_shape=(100,), seed=0).get_weights()
        >>> print(kernel.std().round(1))
        0.2
    """

    _: KW_ONLY
    mean: float = option(0.0, "The average of the first weights")
    stddev: float = option(0.05, "How widely the first weights spread around their mean", minimum=0)

    def values(self, draw: Draw) -> NDArray[Any]:
        return draw.random.normal(self.mean, self.stddev, draw.shape)


class RandomUniform(Initializer):
    """Draws the first weights evenly from between minval and maxval.

    Example:
        >>> layer = nk.Dense(100, kernel_initializer=nk.RandomUniform(minval=1, maxval=3))
        >>> kernel, bias = nk.Sequential([layer], input_shape=(100,), seed=0).get_weights()
        >>> print(kernel.min().round(1), kernel.max().round(1))
        1.0 3.0
    """

    _: KW_ONLY
    minval: float = option(-0.05, "The lowest that a first weight can be")
    maxval: float = option(0.05, "The highest that a first weight can be")

    def values(self, draw: Draw) -> NDArray[Any]:
        if self.minval > self.maxval:
            raise OptionError(f"RandomUniform's minval ({self.minval}) is above its maxval ({self.maxval}).")
        return draw.random.uniform(self.minval, self.maxval, draw.shape)


class Orthogonal(Initializer):
    """Starts a weight as gain × a random matrix whose rows or columns are orthonormal.

    A square one keeps the length of any vector, so recurrent kernels start this way. If the weight has more than two
    axes, all but the last count as rows.

    Example:
        >>> model = nk.Sequential([nk.Dense(2, kernel_initializer=nk.Orthogonal(gain=2))], input_shape=(2,))
        >>> print(np.linalg.norm(model.predict([[3, 4]])).round(3))  # twice the length of 5
        10.0
    """

    _: KW_ONLY
    gain: float = option(1.0, "What the matrix is multiplied by")

    def values(self, draw: Draw) -> NDArray[Any]:
        rows, columns = math.prod(draw.shape[:-1]), draw.shape[-1]
        q, r = np.linalg.qr(draw.random.standard_normal((max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r))  # QR's own choice of signs would favour some matrices
        return self.gain * (q if rows >= columns else q.T).reshape(draw.shape)


class Identity(Initializer):
    """Starts a weight as gain × the identity matrix.

    Example:
        >>> model = nk.Sequential([nk.Dense(2, kernel_initializer=nk.Identity())], input_shape=(2,))
        >>> print(model.predict([[3, 4]]))
        [[3. 4.]]
    """

    _: KW_ONLY
    gain: float = option(1.0, "What the matrix is multiplied by")

    def values(self, draw: Draw) -> NDArray[Any]:
        if len(draw.shape) != 2:
            raise ShapeError(f"The identity initializer makes a matrix, but this weight has the shape {draw.shape}.")
        return self.gain * np.eye(draw.shape[0], draw.shape[1])


class Constant(Initializer):
    """Starts every weight at the same value.

    Example:
        >>> model = nk.Sequential([nk.Dense(2, bias_initializer=nk.Constant(0.5))], input_shape=(3,))
        >>> print(model.named_weights()["dense_1/bias"])
        [0.5 0.5]
    """

    value: float = option(0.0, "The number that every weight starts as")

    def values(self, draw: Draw) -> NDArray[Any]:
        return np.full(draw.shape, self.value)


class Zeros(Initializer):
    """Starts every weight at 0."""

    def values(self, draw: Draw) -> NDArray[Any]:
        return np.zeros(draw.shape)


class Ones(Initializer):
    """Starts every weight at 1."""

    def values(self, draw: Draw) -> NDArray[Any]:
        return np.ones(draw.shape)


def initializer_option(default: str, of: str) -> Any:
    return option(default, f"How {of} is filled before training", choices=INITIALIZERS, advanced=True)
