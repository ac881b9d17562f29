"""Losses, optimizers, metrics, and the loops that train and score a network on a device."""

from netkiln.training.losses import LOSSES
from netkiln.training.metrics import METRICS
from netkiln.training.optimizers import OPTIMIZERS

__all__ = ["LOSSES", "METRICS", "OPTIMIZERS"]
