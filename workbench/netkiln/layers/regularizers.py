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
    """l1 × Σ|w|"""

    l1: float = option(0.01, _L1, minimum=0)

    def penalty(self, weight: Tensor) -> Tensor:
        return self.l1 * abs(weight).sum()


class L2(Regularizer):
    """l2 × Σw²"""

    l2: float = option(0.01, _L2, minimum=0)

    def penalty(self, weight: Tensor) -> Tensor:
        return self.l2 * (weight * weight).sum()


class L1L2(Regularizer):
    """Both penalties. Each is 0 unless it is given."""

    _: KW_ONLY
    l1: float = option(0.0, _L1, minimum=0)
    l2: float = option(0.0, _L2, minimum=0)

    def penalty(self, weight: Tensor) -> Tensor:
        return L1(self.l1).penalty(weight) + L2(self.l2).penalty(weight)


REGULARIZERS.add(L1, "l1")
REGULARIZERS.add(L2, "l2")
REGULARIZERS.add(L1L2, "l1_l2")


def regularizer_option(of: str) -> Any:
    return option(None, f"A penalty on the size of {of}", choices=REGULARIZERS, advanced=True, optional=True)
