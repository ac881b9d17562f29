"""What the engine knows of a pretrained base. The package `pretrained` makes them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from numpy.typing import NDArray

from netkiln.arguments import advising
from netkiln.errors import OptionError
from netkiln.layers.base import Layer
from netkiln.layers.blocks import as_stack
from netkiln.layers.submodel import Submodel
from netkiln.options import Option, option, options_of

RATE_FACTOR = 0.02
BLOCK = "block_"  # how the name of each block starts


class Pretrained(Submodel):
    """A public network without its head. Its first weights are those of its checkpoint, whatever the seed."""

    _head_scale: ClassVar[float] = 1  # of the first weights of a Dense layer after it
    _: KW_ONLY
    source: str = option(help="Its name on the hub, or its folder")
    rate_factor: float = option(RATE_FACTOR, "Unfrozen blocks learn at the learning rate times this", above=0)

    def _first_values(self) -> Mapping[str, NDArray[Any]]:
        """By the names of its weights, each from the innermost layer that has a name of its own."""
        raise NotImplementedError

    @property
    def _input_shape(self) -> tuple[int, ...] | None:
        """Of a row, unless that depends on the data."""
        return None

    @property
    def _block_starts(self) -> list[int]:
        """For each number of unfrozen blocks, from 0 on, the first of `layers` that then learns."""
        starts = [i for i, each in enumerate(self.layers) if (each.name or "").startswith(BLOCK)]
        return [len(self.layers), *reversed(starts)]

    @advising
    def unfreeze(self, blocks: int | str = "all") -> None:
        """Lets the last blocks of the base learn, and freezes the rest.

        This is called fine-tuning. Do it after the layers that follow the base have learned, and then call `fit`
        again. The blocks learn at `rate_factor` times the learning rate, so that they do not forget what they know.
        For texts, a training batch then takes as long as its longest text needs.

        Args:
            blocks: How many blocks, counted from the end, or "all" for every layer. 0 freezes the whole base again.

        Example:
            >>> base = nk.pretrained("timm/mobilenetv3_small_100.lamb_in1k")
            >>> base.unfreeze(2)
            >>> base.layers[1].trainable, base.layers[-1].trainable
            (False, True)
        """
        starts = self._block_starts
        if isinstance(blocks, str) and blocks != "all":
            raise OptionError(f'unfreeze: blocks must be a number up to {len(starts) - 1}, or "all", not {blocks!r}.')
        count = Option("blocks", "integer", minimum=0, maximum=len(starts) - 1)
        first = 0 if isinstance(blocks, str) else starts[count.check(blocks, "unfreeze")]
        is_frozen = first == len(self.layers)  # then as a whole, so that `trainable = True` unfreezes it all
        for copy in {self, *(vars(self)["_tie"].layers if "_tie" in vars(self) else ())}:
            copy.trainable = not is_frozen
            if "_site" not in vars(copy):  # `replace` may have given its layers to another base too
                vars(copy)["layers"] = as_stack([each.to_config() for each in copy.layers])
            for index, layer in enumerate(copy.layers):
                for each in with_inner([layer]):
                    vars(each)["trainable"] = is_frozen or index >= first or each is not layer

    @property
    def _unfrozen(self) -> int | str | None:
        """What `unfreeze` was given; or None if single layers were frozen in another way."""
        flags = [self.trainable and each.trainable for each in self.layers]
        if not any(flags):
            return 0
        first, starts = flags.index(True), self._block_starts
        if not all(each.trainable for each in with_inner(self.layers[first:])):
            return None
        return "all" if first == 0 else starts.index(first) if first in starts else None

    def __repr__(self) -> str:
        return f"pretrained({self.source!r})"


def _stacks(layer: Layer) -> dict[str, Any]:
    found = {each.name: getattr(layer, each.name) for each in options_of(type(layer)) if each.kind.startswith("stack")}
    return {name: each for name, each in found.items() if each}


def with_inner(layers: Sequence[Any]) -> Iterator[Layer]:
    """Each one, followed by those inside it."""
    for each in layers:
        yield from [each] if isinstance(each, Layer) else ()
        yield from with_inner([*_stacks(each).values()] if isinstance(each, Layer) else each)


def bases_in(layers: Sequence[Layer]) -> list[Pretrained]:
    return [each for each in with_inner(layers) if isinstance(each, Pretrained)]


def suited(layers: Sequence[Layer], data: Any) -> tuple[tuple[Layer, ...], Any]:
    """The layers and the data, once each layer in turn has had its say on the encoding."""

    def visit(value: Any) -> Any:
        nonlocal data
        if not isinstance(value, Layer):
            return tuple(map(visit, value))
        if not value.enabled:
            return value
        new, data = value._suited(data)
        if not isinstance(new, Pretrained):
            inner = {name: visit(each) for name, each in _stacks(new).items()}
            new = new if inner == _stacks(new) else type(new)(**new.options() | inner)
        # It still stands for the layer that the user holds.
        vars(new).update({name: vars(value)[name] for name in ("_tie", "_values") if name in vars(value)})
        return new

    layers = visit(layers)
    if (names := data.preprocessing._indexed) and not any(x.takes_indices and x.enabled for x in with_inner(layers)):
        raise OptionError(
            f"The categories of the column {names[0]!r} are given as indices, which these layers would take for "
            "amounts. Begin with nk.TableEmbedding(), or leave that column out."
        )
    return layers, data
