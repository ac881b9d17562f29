"""Layers that join a list of values into one, with Keras's names and maths."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from netkiln.errors import OptionError, ShapeError
from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import common_shape, replaced
from netkiln.layers.base import LAYERS, Context, Layer, Misfit
from netkiln.layers.shaping import axis_option, row_axis
from netkiln.options import option


class _Merge(Layer):
    family, joins = "", True
    exactly_two: ClassVar[bool] = False

    def forward(self, x: Any, context: Context) -> Tensor:
        if not isinstance(x, list) or (self.exactly_two and len(x) != 2):
            needs = "a list of two values" if self.exactly_two else "a list of values"
            raise Misfit(needs, f"Call it in an nk.Model, as in nk.{type(self).__name__}(...)([a, b]).")
        return self.merged(x)

    def merged(self, values: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError


class _Elementwise(_Merge):
    combine: ClassVar[Callable[[Tensor, Tensor], Tensor]]

    def merged(self, values: Sequence[Tensor]) -> Tensor:
        """A value with fewer axes gets new ones after its rows, so a vector meets each step or pixel."""
        axes = max(each.ndim for each in values)
        values = [x.reshape(x.shape[0], *(1,) * (axes - x.ndim), *x.shape[1:]) for x in values]
        try:
            common_shape(*(each.shape for each in values))
        except ShapeError:
            raise Misfit("values of one shape", "Give the layers before it the same number of outputs.") from None
        return functools.reduce(type(self).combine, values)


@LAYERS.add
class Add(_Elementwise):
    """Adds a list of values, element by element.

    It joins values in an `nk.Model`, where `a + b` does the same. Use it for a skip connection.

    Equation:
        y = a + b + ...

    Shapes:
        Values of one shape, which stays. A vector may also be added to each step or pixel of another value.

    Example:
        >>> a, b = nk.Input((2,)), nk.Input((2,))
        >>> print(nk.Model([a, b], nk.Add()([a, b])).predict([[[1, 8]], [[3, 4]]]))
        [[ 4. 12.]]
    """

    combine = operator.add


@LAYERS.add
class Subtract(_Elementwise):
    """Takes the second of two values from the first, element by element.

    It joins values in an `nk.Model`, where `a - b` does the same.

    Equation:
        y = a − b

    Shapes:
        Two values of one shape, which stays. A vector may also meet each step or pixel of the other value.

    Example:
        >>> a, b = nk.Input((2,)), nk.Input((2,))
        >>> print(nk.Model([a, b], nk.Subtract()([a, b])).predict([[[1, 8]], [[3, 4]]]))
        [[-2.  4.]]
    """

    combine, exactly_two = operator.sub, True


@LAYERS.add
class Multiply(_Elementwise):
    """Multiplies a list of values, element by element.

    It joins values in an `nk.Model`, where `a * b` does the same. Use it to let one value be a gate for another.

    Equation:
        y = a × b × ...

    Shapes:
        Values of one shape, which stays. A vector may also multiply each step or pixel of another value.

    Example:
        >>> a, b = nk.Input((2,)), nk.Input((2,))
        >>> print(nk.Model([a, b], nk.Multiply()([a, b])).predict([[[1, 8]], [[3, 4]]]))
        [[ 3. 32.]]
    """

    combine = operator.mul


@LAYERS.add
class Average(_Elementwise):
    """Takes the mean of a list of values, element by element.

    It joins values in an `nk.Model`, such as the predictions of two branches.

    Equation:
        y = (a + b + ...) / the number of values

    Shapes:
        Values of one shape, which stays. A vector may also meet each step or pixel of another value.

    Example:
        >>> a, b = nk.Input((2,)), nk.Input((2,))
        >>> print(nk.Model([a, b], nk.Average()([a, b])).predict([[[1, 8]], [[3, 4]]]))
        [[2. 6.]]
    """

    combine = operator.add

    def merged(self, values: Sequence[Tensor]) -> Tensor:
        return super().merged(values) / len(values)


@LAYERS.add
class Maximum(_Elementwise):
    """Takes the largest of a list of values, element by element.

    It joins values in an `nk.Model`.

    Equation:
        y = max(a, b, ...)

    Shapes:
        Values of one shape, which stays. A vector may also meet each step or pixel of another value.

    Example:
        >>> a, b = nk.Input((2,)), nk.Input((2,))
        >>> print(nk.Model([a, b], nk.Maximum()([a, b])).predict([[[1, 8]], [[3, 4]]]))
        [[3. 8.]]
    """

    combine = ops.maximum


@LAYERS.add
class Minimum(_Elementwise):
    """Takes the smallest of a list of values, element by element.

    It joins values in an `nk.Model`.

    Equation:
        y = min(a, b, ...)

    Shapes:
        Values of one shape, which stays. A vector may also meet each step or pixel of another value.

    Example:
        >>> a, b = nk.Input((2,)), nk.Input((2,))
        >>> print(nk.Model([a, b], nk.Minimum()([a, b])).predict([[[1, 8]], [[3, 4]]]))
        [[1. 4.]]
    """

    combine = ops.minimum


@LAYERS.add
class Concatenate(_Merge):
    """Joins a list of values end to end.

    It brings the branches of an `nk.Model` together, such as one for a table and one for a series. For branches inside
    an `nk.Sequential`, use `nk.Concat`.

    Equation:
        y = [a, b, ...]

    Shapes:
        The values' sizes along `axis` are added up. Their other sizes must agree.

    Example:
        >>> a, b = nk.Input((2,)), nk.Input((1,))
        >>> print(nk.Model([a, b], nk.Concatenate()([a, b])).predict([[[1, 2]], [[3]]]))
        [[1. 2. 3.]]
    """

    axis: int = axis_option("The axis to join along")

    def merged(self, values: Sequence[Tensor]) -> Tensor:
        axis = row_axis(self.axis, values[0])
        if len({(each.ndim, replaced(each.shape, axis)) for each in values}) > 1:
            raise Misfit(f"values that differ only along axis {self.axis}")
        return ops.concatenate(values, axis)


def _axes(value: Any) -> Any:
    axes = tuple(value) if isinstance(value, list | tuple) else (value, value)
    if len(axes) != 2 or not all(type(each) is int for each in axes):
        raise OptionError(f"it must be an axis, or one for each of the two values, but is {value!r:.80}.")
    return axes if isinstance(value, list | tuple) else value


@LAYERS.add
class Dot(_Merge):
    """Takes the dot product of two values, row by row.

    It joins values in an `nk.Model`, and scores how well two vectors match, such as those of a reader and a book.

    Equation:
        y = Σ over k of a[k] × b[k]

    Shapes:
        Two vectors (features,) give (1,). Otherwise the output has the remaining axes of a, and then those of b.

    Example:
        >>> a, b = nk.Input((2,)), nk.Input((2,))
        >>> print(nk.Model([a, b], nk.Dot()([a, b])).predict([[[1, 8]], [[3, 4]]]))
        [[35.]]
    """

    exactly_two = True
    axes: Any = option(-1, "The axis to sum over, or a pair with one for each value", convert=_axes)
    _: KW_ONLY
    normalize: bool = option(False, "Scale both to length 1 first, which gives the cosine of their angle")

    def merged(self, values: Sequence[Tensor]) -> Tensor:
        axes = self.axes if isinstance(self.axes, tuple) else (self.axes,) * 2
        a, b = (self._last(each, row_axis(axis, each)) for each, axis in zip(values, axes, strict=True))
        if a.shape[-1] != b.shape[-1]:
            raise Misfit(f"two values of one size along the axes {self.axes}")
        rows, ours, theirs = a.shape[0], a.shape[1:-1], b.shape[1:-1]
        left = a.reshape(rows, *ours, *(1,) * len(theirs), a.shape[-1])
        products = (left * b.reshape(rows, *(1,) * len(ours), *b.shape[1:])).sum(-1)
        return products if products.ndim > 1 else products[:, None]

    def _last(self, x: Tensor, axis: int) -> Tensor:
        x = x.transpose(*(each for each in range(x.ndim) if each != axis), axis)
        return x / ops.sqrt(ops.maximum(ops.square(x).sum(-1, keepdims=True), 1e-14)) if self.normalize else x
