"""Penalties on the size of weights, which are added to the loss."""

from dataclasses import KW_ONLY
from typing import Any

from netkiln.graph import Tensor
from netkiln.options import Declared, Registry, option

_L1 = "How much the sizes of the weights add to the loss, which drives many of them to zero"
_L2 = "How much the squares of the weights add to the loss, which keeps them small"
REGULARIZERS: Registry[type["Regularizer"]] = Registry("regularizer")


class Regularizer(Declared):
    def penalty(self, weight: Tensor) -> Tensor:
        raise NotImplementedError


class L1(Regularizer):
    """Adds the absolute values of a layer's weights to the loss, which drives many of them towards zero.

    Give it to a layer as its `kernel_regularizer`, for example. The name `"l1"` means `nk.L1(0.01)`. A frozen weight
    adds nothing.

    Equation:
        penalty = l1 × Σ abs(w)

    Example:
        >>> model = nk.Sequential([nk.Dense(1, use_bias=False, kernel_regularizer=nk.L1(0.5))], input_shape=(2,))
        >>> model.set_weights([[[3], [-4]]])
        >>> model.evaluate([[0, 0]], [0.0])["loss"]  # the prediction is right, so this is 0.5 × (3 + 4)
        3.5
    """

    l1: float = option(0.01, _L1, minimum=0)

    def penalty(self, weight: Tensor) -> Tensor:
        return self.l1 * abs(weight).sum()


class L2(Regularizer):
    """Adds the squares of a layer's weights to the loss, which keeps them small.

    Give it to a layer as its `kernel_regularizer`, for example. The name `"l2"` means `nk.L2(0.01)`. A frozen weight
    adds nothing.

    Equation:
        penalty = l2 × Σ w²

    Example:
        >>> model = nk.Sequential([nk.Dense(1, use_bias=False, kernel_regularizer=nk.L2(0.5))], input_shape=(2,))
        >>> model.set_weights([[[3], [-4]]])
        >>> model.evaluate([[0, 0]], [0.0])["loss"]  # the prediction is right, so this is 0.5 × (9 + 16)
        12.5
    """

    l2: float = option(0.01, _L2, minimum=0)

    def penalty(self, weight: Tensor) -> Tensor:
        return self.l2 * (weight * weight).sum()


class L1L2(Regularizer):
    """Adds both the L1 and the L2 penalty to the loss.

    Each factor is 0 unless you give it. A frozen weight adds nothing.

    Equation:
        penalty = l1 × Σ abs(w) + l2 × Σ w²

    Example:
        >>> layer = nk.Dense(1, use_bias=False, kernel_regularizer=nk.L1L2(l1=1, l2=0.5))
        >>> model = nk.Sequential([layer], input_shape=(2,))
        >>> model.set_weights([[[3], [-4]]])
        >>> model.evaluate([[0, 0]], [0.0])["loss"]  # the prediction is right, so this is 7 + 0.5 × 25
        19.5
    """

    _: KW_ONLY
    l1: float = option(0.0, _L1, minimum=0)
    l2: float = option(0.0, _L2, minimum=0)

    def penalty(self, weight: Tensor) -> Tensor:
        return L1(self.l1).penalty(weight) + L2(self.l2).penalty(weight)


REGULARIZERS.add(L1, "l1")
REGULARIZERS.add(L2, "l2")
REGULARIZERS.add(L1L2, "l1_l2")


def regularizer_option(of: str) -> Any:
    return option(
        None,
        f"A penalty on the size of {of}, which is added to the loss against overfitting",
        choices=REGULARIZERS,
        advanced=True,
        optional=True,
    )
