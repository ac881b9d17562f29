"""Losses. Each takes targets and outputs of one shape, and gives numbers whose mean over a row is that row's loss."""

import math
from collections.abc import Callable

from netkiln.graph import Tensor, ops
from netkiln.options import Registry

LOSSES: Registry[Callable[[Tensor, Tensor], Tensor]] = Registry(
    "loss",
    {
        "cross_entropy": ["categorical_crossentropy", "sparse_categorical_crossentropy"],
        "binary_cross_entropy": ["bce"],
        "mse": ["mean_squared_error"],
        "mae": ["mean_absolute_error", "l1"],
    },
)


@LOSSES.add
def mse(targets: Tensor, outputs: Tensor) -> Tensor:
    """The mean squared error, (output − target)², which is the usual loss for numbers."""
    return ops.square(outputs - targets)


@LOSSES.add
def mae(targets: Tensor, outputs: Tensor) -> Tensor:
    """The mean absolute error, |output − target|, which outliers sway less than they do mse."""
    return abs(outputs - targets)


def pinball(targets: Tensor, outputs: Tensor, level: float) -> Tensor:
    """Lowest where that share of the targets lies below the outputs. `nk.Quantiles` adds it, so it has no name."""
    error = targets - outputs
    return ops.maximum(level * error, (level - 1) * error)


@LOSSES.add
def huber(targets: Tensor, outputs: Tensor) -> Tensor:
    """e² / 2 for an error e = |output − target| of up to 1, and e − 1/2 beyond that: between mse and mae."""
    error = abs(outputs - targets)
    return ops.where(error <= 1, 0.5 * error * error, error - 0.5)


@LOSSES.add
def log_cosh(targets: Tensor, outputs: Tensor) -> Tensor:
    """log(cosh(output − target)), which is smooth, like mse for small errors and like mae for large ones."""
    error = abs(outputs - targets)
    # cosh e − 1 = (eᵉ − 1)² / 2eᵉ keeps its digits near 0, where the form for large errors would cancel.
    grown = ops.expm1(ops.clip(error, None, 1))
    near = ops.log1p(grown * grown / (2 * grown + 2))
    return ops.where(error < 1, near, error + ops.log1p(ops.exp(-2 * error)) - math.log(2))


@LOSSES.add
def poisson(targets: Tensor, outputs: Tensor) -> Tensor:
    """output − target × log(output), for counts and amounts that are never negative, after `"exponential"`.

    It is least where the output is the targets' mean, as mse is; but the largest targets weigh less in it.
    """
    return outputs - targets * (outputs.inputs[0] if outputs.op == "exp" else ops.log(outputs + 1e-7))


@LOSSES.add
def cross_entropy(targets: Tensor, outputs: Tensor) -> Tensor:
    """−log(the probability of the right class), for labels from 0; or −Σ target × log(p), for rows that sum to 1.

    It is computed from the logits of a softmax. After a linear layer, it takes the outputs as logits.
    """
    logits = outputs if outputs.logits is None else outputs.logits
    return -ops.where(targets == 0, 0, targets * ops.log_softmax(logits)).sum(-1)


@LOSSES.add
def binary_cross_entropy(targets: Tensor, outputs: Tensor) -> Tensor:
    """−target × log(p) − (1 − target) × log(1 − p), for targets from 0 to 1 and a probability p of yes.

    It is computed from the logits of a sigmoid. After a linear layer, it takes the outputs as logits.
    """
    logits = outputs.inputs[0] if outputs.op == "sigmoid" else outputs
    return ops.where(logits > 0, 1 - targets, -targets) * logits + ops.softplus(ops.where(logits > 0, -logits, logits))
