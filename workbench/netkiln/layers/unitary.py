"""The unitary RNN (Arjovsky, Shah and Bengio 2016). A complex vector is a pair of real ones."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import as_tensor
from netkiln.graph.scan import State
from netkiln.layers.base import LAYERS
from netkiln.layers.initializers import RandomUniform
from netkiln.layers.recurrent import Cell, Sizes, Stepped
from netkiln.options import option

_TINY = 1e-10  # under a square root, whose slope at 0 is infinite
_Complex = Sequence[Tensor]


@LAYERS.add
class UnitaryRNN(Cell):
    """A recurrent layer whose transition only turns its complex state, so that gradients neither fade nor explode.

    It follows Arjovsky, Shah and Bengio (2016). Each D turns every unit by a learned phase, each R reflects in a
    learned vector, F is the Fourier transform, and Π is a fixed permutation. So W keeps the length of the state,
    whatever its weights are. The first state is learned too. F is done as a product with a constant matrix, so the
    cost of a step grows with units², and not with units × log units.

    Equation:
        W = D₃ R₂ F⁻¹ D₂ Π R₁ F D₁
        z = W h + x @ kernel
        h = max(abs(z) + bias, 0) × z / abs(z)

    Shapes:
        (time, features) to (2 × units,), or with `return_sequences` to (time, 2 × units). The output has the real
        parts of h and then the imaginary parts, and the weights have their real parts first too.

    Example:
        >>> model = nk.Sequential([nk.UnitaryRNN(8)], input_shape=(None, 1), seed=0)
        >>> norm = model.layer_states(0, np.zeros((1, 30, 1)))["norm"][0]
        >>> print((norm[-1] / norm[0]).round(3))  # without input, nothing fades
        1.0
    """

    family = "Recurrent"
    units: int = option(help="How many complex numbers it holds", minimum=1, maximum=1024, suggested=32)

    def build(self, features: int) -> Sizes:  # type: ignore[override]
        n, dtype = self.units, self._built.network.dtype
        self.kernel = self.weight((features, 2 * n))
        self.phases = self.weight((3, n), RandomUniform(minval=-math.pi, maxval=math.pi))
        self.reflections = self.weight((2, 2, n), RandomUniform(minval=-1, maxval=1))
        self.bias = self.weight((n,), "zeros")
        limit = math.sqrt(3 / (2 * n))  # which gives it a norm of about 1
        self.first_state = self.weight((2, n), RandomUniform(minval=-limit, maxval=limit))
        # Π R₁ F = R Π F, where R reflects in the permuted vector. So Π joins the constant matrix and costs nothing.
        order, fourier = permutation(n), np.fft.fft(np.eye(n), norm="ortho")
        self._mirrors = self.reflections[0][:, order], self.reflections[1]
        self._there, self._back = (as_tensor(_real(each), dtype) for each in (fourier[:, order], fourier.conj()))
        return (n, n)

    def start(self) -> Sequence[Any]:
        return list(self.first_state)

    def step(self, state: State, x: Tensor) -> Stepped:
        h = _reflected(_times(_turned(state, self.phases[0]), self._there), self._mirrors[0])
        h = _reflected(_times(_turned(h, self.phases[1]), self._back), self._mirrors[1])
        real, imaginary = map(Tensor.__add__, _turned(h, self.phases[2]), ops.split(x @ self.kernel, 2, axis=-1))
        modulus = ops.sqrt(real * real + imaginary * imaginary + _TINY)
        scale = ops.relu(modulus + self.bias) / modulus
        new = real * scale, imaginary * scale
        return new, ops.concatenate(new, axis=-1)

    def show(self, state: State, x: Tensor) -> dict[str, Tensor]:
        (real, imaginary), _ = self.step(state, x)
        squares = real * real + imaginary * imaginary
        return {"norm": ops.sqrt(squares.sum(-1)), "modulus": ops.sqrt(squares)}


def permutation(count: int) -> NDArray[Any]:
    """A shuffle that depends on its length alone. Saved weights need it, so it must never change."""
    return np.array(sorted(range(count), key=lambda k: hashlib.sha256(str(k).encode()).digest()))


def _real(matrix: NDArray[Any]) -> NDArray[Any]:
    """What does to the row [Re z, Im z] what `matrix` does to the row z."""
    return np.block([[matrix.real, matrix.imag], [-matrix.imag, matrix.real]])


def _times(z: _Complex, matrix: Tensor) -> _Complex:
    return ops.split(ops.concatenate(z, axis=-1) @ matrix, 2, axis=-1)


def _turned(z: _Complex, phase: Tensor) -> _Complex:
    (a, b), cos, sin = z, ops.cos(phase), ops.sin(phase)
    return a * cos - b * sin, a * sin + b * cos


def _reflected(z: _Complex, mirror: Tensor) -> _Complex:
    """z − 2 v (v* z) / |v|²."""
    (a, b), (c, d) = z, mirror * ops.sqrt(2 / (ops.square(mirror).sum() + _TINY))
    along, across = (a * c + b * d).sum(-1, keepdims=True), (b * c - a * d).sum(-1, keepdims=True)
    return a - (c * along - d * across), b - (c * across + d * along)
