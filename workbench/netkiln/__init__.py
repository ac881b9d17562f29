"""netkiln: build a neural network, train it on the device that you pick, and keep it as one HDF5 file.

A script has four steps:

    data = nk.data.table("homes.csv", target="price")  # or nk.data.series, nk.data.images, nk.data.sample
    model = nk.auto(data)  # or your own: nk.Sequential([...]), and then model.fit(data)
    print(model.report(data))
    model.save("homes.nk.h5")  # later: nk.load("homes.nk.h5").predict("new.csv")

In a notebook, `nk.Workbench()` does the same with the mouse. Each name has its own help, as in `help(nk.auto)`.
"""

import sys as _sys
from typing import Any

from netkiln import data, ops
from netkiln import keras_names as _keras_names
from netkiln.data.tables.bag_layer import BagOfWords
from netkiln.devices import devices
from netkiln.devices.host import set_threads
from netkiln.errors import DivergenceError, NetkilnError, NetkilnWarning
from netkiln.experiments.front import cross_validate, sweep
from netkiln.experiments.runs import Runs
from netkiln.experiments.space import Range
from netkiln.graph import Tensor
from netkiln.layers import Layer
from netkiln.layers.attention import MultiHeadAttention, TransformerBlock
from netkiln.layers.blocks import Concat, Residual
from netkiln.layers.cells import GRU, LRU, LSTM, SimpleRNN
from netkiln.layers.convolution import Conv1D, Conv2D, Conv2DTranspose
from netkiln.layers.core import Activation, Dense, Dropout, GaussianNoise, PReLU, ReLU, Rescaling
from netkiln.layers.embedding import Embedding
from netkiln.layers.ensemble import Ensemble
from netkiln.layers.initializers import Constant, Identity, Orthogonal, RandomNormal, RandomUniform
from netkiln.layers.latent import LatentSampling
from netkiln.layers.masking import Masking
from netkiln.layers.merges import Add, Average, Concatenate, Dot, Maximum, Minimum, Multiply, Subtract
from netkiln.layers.normalization import BatchNorm, GroupNorm, LayerNorm
from netkiln.layers.ntm import NTM
from netkiln.layers.pondering import ACT
from netkiln.layers.pooling import (
    AvgPool1D,
    AvgPool2D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMinPool1D,
    GlobalMinPool2D,
    MaxPool1D,
    MaxPool2D,
    MinPool1D,
    MinPool2D,
)
from netkiln.layers.positions import PatchEmbedding, PositionEncoding
from netkiln.layers.quantiles import Quantiles
from netkiln.layers.random_images import (
    RandomBrightness,
    RandomContrast,
    RandomCrop,
    RandomFlip,
    RandomRotation,
    RandomTranslation,
    RandomZoom,
)
from netkiln.layers.recurrent import RNN, Bidirectional, Cell
from netkiln.layers.regularizers import L1, L1L2, L2
from netkiln.layers.resizing import CenterCrop, Resizing
from netkiln.layers.shaping import Flatten, Permute, RepeatVector, Reshape, Reverse, Slice, UpSampling, ZeroPadding
from netkiln.layers.smoothing import ExponentialSmoothing
from netkiln.layers.table_embedding import RobustScaling, TableEmbedding
from netkiln.layers.unitary import UnitaryRNN
from netkiln.layers.window_scaling import WindowScaling
from netkiln.model.loading import load, load_stream
from netkiln.model.model import Model
from netkiln.model.sequential import Sequential
from netkiln.network.nodes import Input
from netkiln.notebook import widgets as _widgets
from netkiln.pretrained.base import pretrained
from netkiln.recipes.front import auto, template
from netkiln.registration import register
from netkiln.tensors import gemm, tensor
from netkiln.training.adversarial import GANStep
from netkiln.training.callbacks import AtStep, Callback, EarlyStopping, ModelCheckpoint, StopAt
from netkiln.training.optimizers import SGD, Adadelta, Adagrad, Adam, AdamW, Optimizer, RMSprop
from netkiln.training.own_steps import TrainingStep
from netkiln.training.schedules import CosineDecay, ExponentialDecay, InverseTimeDecay
from netkiln.version import __version__ as __version__

__all__ = [
    "ACT",
    "GRU",
    "L1",
    "L1L2",
    "L2",
    "LRU",
    "LSTM",
    "NTM",
    "RNN",
    "SGD",
    "Activation",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Add",
    "AtStep",
    "Average",
    "AvgPool1D",
    "AvgPool2D",
    "BagOfWords",
    "BatchNorm",
    "Bidirectional",
    "Callback",
    "Cell",
    "CenterCrop",
    "Classifier",
    "Concat",
    "Concatenate",
    "Constant",
    "Conv1D",
    "Conv2D",
    "Conv2DTranspose",
    "CosineDecay",
    "Dense",
    "DivergenceError",
    "Dot",
    "Dropout",
    "EarlyStopping",
    "Embedding",
    "Ensemble",
    "ExponentialDecay",
    "ExponentialSmoothing",
    "Flatten",
    "GANStep",
    "GaussianNoise",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMinPool1D",
    "GlobalMinPool2D",
    "GroupNorm",
    "Identity",
    "Input",
    "InverseTimeDecay",
    "LatentSampling",
    "Layer",
    "LayerNorm",
    "Masking",
    "MaxPool1D",
    "MaxPool2D",
    "Maximum",
    "MinPool1D",
    "MinPool2D",
    "Minimum",
    "Model",
    "ModelCheckpoint",
    "MultiHeadAttention",
    "Multiply",
    "NetkilnError",
    "NetkilnWarning",
    "Optimizer",
    "Orthogonal",
    "PReLU",
    "PatchEmbedding",
    "Permute",
    "PositionEncoding",
    "Quantiles",
    "RMSprop",
    "RandomBrightness",
    "RandomContrast",
    "RandomCrop",
    "RandomFlip",
    "RandomNormal",
    "RandomRotation",
    "RandomTranslation",
    "RandomUniform",
    "RandomZoom",
    "Range",
    "ReLU",
    "Regressor",
    "RepeatVector",
    "Rescaling",
    "Reshape",
    "Residual",
    "Resizing",
    "Reverse",
    "RobustScaling",
    "Runs",
    "Sequential",
    "SimpleRNN",
    "Slice",
    "StopAt",
    "Subtract",
    "TableEmbedding",
    "Tensor",
    "TrainingStep",
    "TransformerBlock",
    "UnitaryRNN",
    "UpSampling",
    "WindowScaling",
    "Workbench",
    "ZeroPadding",
    "auto",
    "cross_validate",
    "data",
    "devices",
    "gemm",
    "load",
    "load_stream",
    "ops",
    "plot",
    "pretrained",
    "register",
    "set_threads",
    "sweep",
    "template",
    "tensor",
]

_sys.meta_path.append(_keras_names.AbsentModules)


def __getattr__(name: str) -> Any:
    if name in ("Workbench", "plot"):
        return getattr(_widgets(), name)
    if name in ("Classifier", "Regressor"):
        from netkiln import estimators

        return getattr(estimators, name)
    raise _keras_names.no_name(__name__, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
