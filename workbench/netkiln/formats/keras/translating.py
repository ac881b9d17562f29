"""Translates one layer. Each of its options is honoured, or is listed here as having no effect, or is refused."""

from collections.abc import Callable
from typing import Any

from netkiln.formats.keras.chain import Link
from netkiln.formats.keras.values import converted
from netkiln.layers import LAYERS, Layer
from netkiln.options import options_of
from netkiln.registry import Exact

# These say how Keras computes, seeds, checks its inputs or starts its statistics, and not what it computes.
_NO_EFFECT = frozenset({
    "dtype", "batch_shape", "batch_input_shape", "input_shape", "input_length", "optional", "sparse", "ragged", "seed",
    "implementation", "unroll", "use_cudnn", "autocast", "synchronized", "fused", "zero_output_for_mask",
    "moving_mean_initializer", "moving_variance_initializer", "renorm_momentum", "renorm_clipping", "lora_alpha",
    "enable_caching_device", "dynamic",
})  # fmt: skip
# Any other option that netkiln lacks must be None, or have this value.
_USUAL = {"data_format": "channels_last", "interpolation": "nearest", "groups": 1} | dict.fromkeys(
    ("return_state", "stateful", "time_major", "num_constants", "renorm", "rms_scaling", "lora_rank"), 0
)
CELLS = ("SimpleRNN", "LSTM", "GRU")
STEPWISE = ("Dense", "Activation", "Dropout", "ReLU", "LeakyReLU", "ELU", "LayerNormalization", "GaussianNoise")
Translator = Callable[[Link], list[Layer]]
TRANSLATORS: dict[str, Translator] = {}


def translate(link: Link) -> list[Layer]:
    """The layers for a link whose input shape is set."""
    if link.kind == "Lambda":
        raise link.refusal("holds Python code, which loading never runs", "Replace it with built-in layers.")
    if link.kind not in TRANSLATORS:
        raise link.refusal("is of a kind that netkiln does not have")
    after = []
    if isinstance(given := link.options.get("activation"), dict) and given["class_name"] in (
        "ReLU",
        "LeakyReLU",
        "ELU",
    ):
        after = translate(Link.of(given, link.version, ""))  # a layer that serves as the activation
        if link.kind.removesuffix("Cell") in CELLS:
            raise link.unsupported("activation", given)
        link.options["activation"] = None
    link.layers = TRANSLATORS[link.kind](link) + after
    for name, value in link.options.items():
        if value is not None and name not in _NO_EFFECT and _USUAL.get(name) != value:
            raise link.unsupported(name, value)
    return link.layers


def translates(*kinds: str) -> Callable[[Translator], Translator]:
    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(kinds, translator))
        return translator

    return register


def made(link: Link, kind: str, **given: Any) -> Any:
    """Our layer of that kind, with those of the link's options that have the same name and meaning."""
    cls = LAYERS[Exact(kind)]
    shared = [each for each in options_of(cls) if each.name in link.options and each.name not in given]
    layer = cls(**{each.name: converted(link, each, link.take(each.name)) for each in shared}, **given)
    return layer.replace(trainable=False) if not link.trainable and link.learned else layer
