"""`nk.pretrained`: finds a checkpoint's family, which makes a base of it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.errors import FileError, FormatError, NetkilnError
from netkiln.layers.base import Layer
from netkiln.layers.pretrained import Pretrained
from netkiln.layers.wiring import Wiring
from netkiln.model.sequential import Sequential
from netkiln.network.architecture import Architecture, InputSpec
from netkiln.network.first_values import pretrained_value
from netkiln.network.ties import tie_of
from netkiln.options import options_of
from netkiln.pretrained.checkpoint import CONFIG, CheckpointFiles

Config = Mapping[str, Any]
L = TypeVar("L", bound=Layer)


class Filling(dict[str, NDArray[Any]]):
    """The values of a base's weights. Each layer that has any needs a name that no other in the base has."""

    def add(self, layer: L, **values: NDArray[Any]) -> L:
        self.update({f"{layer.name}/{attribute}": each for attribute, each in values.items()})
        return layer


class Base(Pretrained):
    """A pretrained network without its last layer, which turns a photo or a text into a vector of features.

    `nk.pretrained` makes one, and sets all of its options. List it first in a model, and put a new `nk.Dense` layer
    after it. It starts frozen, from its published weights, whatever the model's seed. Its batch statistics never
    change, and it has no dropout. You can read its `source` and its `layers`, and also set its `rate_factor`.
    `trainable` is False until you call `unfreeze`.

    Example:
        >>> base = nk.pretrained("timm/mobilenetv3_small_100.lamb_in1k")
        >>> base.trainable, base.rate_factor
        (False, 0.03)
    """

    @classmethod
    def of(cls, checkpoint: CheckpointFiles, layers: Sequence[Layer], values: Filling, **options: Any) -> Self:
        """A chain, unless there is a `wiring`. Its dropout stays off and its batch statistics fixed, even unfrozen."""
        options.setdefault("wiring", Wiring.chain(len(layers)))
        base = cls(layers, source=checkpoint.name, as_in_prediction=True, trainable=False, **options)
        vars(base)["_values"] = values
        return base

    def _encoded(self, x: Any) -> Any:
        """The network's inputs for raw rows. A subclass for each kind of input says how."""
        raise NotImplementedError

    @property
    def _trial_shape(self) -> tuple[int, ...]:
        """Of the rows that `_encoded` gives."""
        raise NotImplementedError

    def _first_values(self) -> Mapping[str, NDArray[Any]]:
        """Only `nk.pretrained` downloads, so that opening a file or pressing Undo never does."""
        return vars(self).get("_values") or vars(base_of(CheckpointFiles(self.source, download=False)))["_values"]

    @advising
    def predict(self, x: Any) -> NDArray[Any]:
        """Computes the features of photos or texts, for clustering them or for finding similar ones.

        Args:
            x: For a network that takes photos: a folder, a file, a list of files or an array of pixels. They are
                resized as it needs. For a sentence encoder: a list of texts. Shorter ones are quicker.

        Returns:
            An array of the shape (rows, features).

        Example:
            >>> base = nk.pretrained("timm/mobilenetv3_small_100.lamb_in1k")
            >>> base.predict(np.zeros((2, 48, 64, 3), "uint8")).shape
            (2, 1024)
        """
        x = self._encoded(x)
        # A layer of a model brings only a copy of its weights, which may have changed since the last call.
        if "_site" in vars(self) or "_alone" not in vars(self):
            vars(self)["_alone"] = Sequential([self], input_shape=x.shape[1:])
        return vars(self)["_alone"].predict(x)


class Family(NamedTuple):
    title: str
    key: str  # of config.json: timm's have an "architecture", and transformers' a "model_type"
    pattern: str  # of its value
    read: Callable[
        [CheckpointFiles, Config], Base
    ]  # it refuses a variant by an OptionError that goes on from "because"


FAMILIES: list[Family] = []


def base_of(checkpoint: CheckpointFiles) -> Base:
    config = checkpoint.json(CONFIG)
    config = config if isinstance(config, dict) else {}
    family = next((each for each in FAMILIES if re.fullmatch(each.pattern, str(config.get(each.key)))), None)
    if family is None:
        kind = config.get("model_type") or config.get("architecture")
        raise FormatError(
            f"{checkpoint.name} {f'has the architecture {kind!r:.80}' if kind else 'names no architecture'}, and "
            f"netkiln builds only these: {', '.join(dict.fromkeys(each.title for each in FAMILIES))}."
        )
    try:
        base = family.read(checkpoint, config)
        for weight in Architecture((InputSpec(base._trial_shape),), (base,), "float32").build().weights:
            pretrained_value(weight, base._first_values())
    except FileError:
        raise
    except (NetkilnError, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        why = str(error) if isinstance(error, NetkilnError) else f"its files are not as expected ({error!r:.200})"
        raise FormatError(f"{checkpoint.name} cannot be built as a {family.title}: {why.rstrip('.')}.") from None
    return base


@advising
def pretrained(name: str | os.PathLike[str], *, rate_factor: float | None = None) -> Base:
    """Loads a public pretrained network as a frozen layer that turns each photo or text into a vector of features.

    Use it when you have too few photos or texts to train a whole network. It prepares the data as its own training
    data was prepared, and it is saved with the model. Models that list the same base share its weights, so call this
    again for a fresh one.

    It builds these families, as timm, transformers or sentence-transformers saved them:

    - ResNet, Wide ResNet and ResNeXt from timm, such as "timm/resnet50.a1_in1k".
    - ResNet from transformers, such as "microsoft/resnet-50".
    - MobileNetV3, small and large, from timm, such as "timm/mobilenetv3_large_100.ra_in1k".
    - ViT from transformers, such as "google/vit-base-patch16-224".
    - DINOv2 from transformers, such as "facebook/dinov2-small", but not the giant or those with registers.
    - BERT and DistilBERT with a `tokenizer.json`, such as "sentence-transformers/all-MiniLM-L6-v2".

    If a text network has the files of sentence-transformers, they say how many tokens it reads, whether it takes the
    tokens' mean, their maximum or the first, and whether its vectors are scaled to a length of 1. Otherwise it takes
    the mean. No prompt, such as e5's "query: ", is put before a text.

    A picture's features are large, so a `nk.Dense` layer right after them starts at a tenth of its usual weights,
    unless you give it another `kernel_initializer` than the default.

    Args:
        name: A model's name on the Hugging Face hub, which is downloaded once. Or a folder with its `config.json` and
            `model.safetensors`; a picture network from transformers also needs its `preprocessor_config.json`.
        rate_factor: Unfrozen blocks learn at the optimizer's learning rate times this. By default it is 0.003 for ViT
            and DINOv2, 0.03 for ResNet and MobileNetV3, and 0.02 for text.

    Returns:
        A `Base`, to list as the first layer of a model.

    Raises:
        NetkilnError: If it cannot be downloaded, or is not of a family above.

    Example:
        >>> base = nk.pretrained("timm/mobilenetv3_small_100.lamb_in1k")
        >>> model = nk.Sequential([base, nk.Dense(5, activation="softmax")], input_shape=(224, 224, 3))
        >>> model.named_weights()["dense_1/kernel"].shape  # 1,024 features for each of 5 classes
        (1024, 5)
    """
    factor = next(each for each in options_of(Pretrained) if each.name == "rate_factor")
    rate_factor = None if rate_factor is None else factor.check(rate_factor, "pretrained")
    if not isinstance(name, str | os.PathLike):
        raise FileError(f"pretrained needs a model's name on the hub, or a folder, but got {name!r:.80}.")
    base = base_of(CheckpointFiles(name, download=True))
    base.rate_factor = rate_factor or base.rate_factor
    tie_of(base).layers.add(base)
    return base
