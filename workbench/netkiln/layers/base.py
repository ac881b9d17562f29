"""`Layer`: what a layer declares, and what it is given when it runs."""

from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, ClassVar, Self

from netkiln.arguments import advising
from netkiln.errors import OptionError, ShapeError, StateError, TooLargeError
from netkiln.graph import Tensor
from netkiln.graph.sizes import Shape, Size
from netkiln.layers.context import Context as Context
from netkiln.layers.context import call_inside, entries
from netkiln.options import Declared, Registry, option, options_of

if TYPE_CHECKING:
    from netkiln.network.sites import Site

LAYERS: Registry[type["Layer"]] = Registry("layer")
MOST_LAYERS = 1000


class Layer(Declared):
    """The base class of every layer, and of a layer of your own.

    In a subclass, declare the options as annotated fields (each a bool, int, float or str), the weights in `build`,
    and the computation in `forward`. Do not write an `__init__`. netkiln derives the gradient, and the code for each
    device. Put `@nk.register` above the class, so that the workbench offers it and a model with it can be saved.

    Example:
        >>> class Power(nk.Layer):
        ...     exponent: int = 2
        ...     def forward(self, x, context):
        ...         return x**self.exponent
        >>> print(nk.Sequential([Power(exponent=3)]).predict([[1, 2]]))
        [[1. 8.]]
    """

    _: KW_ONLY
    name: str | None = option(
        None, "A name for the layer and its weights, in place of one such as dense_2", advanced=True
    )
    trainable: bool = option(True, "Whether training changes its weights. Turn it off to freeze them", advanced=True)
    enabled: bool = option(
        True, "Whether it runs. Turned off, it passes its input on as if it were not there", advanced=True
    )

    family: ClassVar[str] = "Your own"  # its group in the screen's menu, which leaves out a layer without one
    nests: ClassVar[bool] = False
    knows_padding: ClassVar[bool] = False  # it sees to it that only `context.real_steps` reach a result
    keeps_whole_numbers: ClassVar[bool] = False  # otherwise a built-in layer gets them as floats
    takes_indices: ClassVar[bool] = False  # it knows which of a table's features stand for categories
    joins: ClassVar[bool] = False  # it takes a list of values, so it has no place in a chain
    takes_state: ClassVar[bool] = False  # it may be given a list: a sequence, and the state to start from
    attends: ClassVar[bool] = False  # it may be given a list: a query, whose steps it keeps, and what that looks at
    keeps_masks_apart: ClassVar[bool] = False  # it is a model, whose layers pass each value's mask on themselves

    @advising
    def __call__(self, x: Any, context: Context | None = None) -> Any:
        """Connects the layer to a value in a graph; or, inside the `forward` of another layer, runs it.

        A layer that is called twice has one set of weights.

        Args:
            x: An `nk.Input` or what another layer gave, or a list of those. Inside `forward`, a tensor or a list.
            context: Inside `forward` it may be passed on, but need not be.

        Returns:
            The layer's output, to call other layers on or to give to `nk.Model`.
        """
        given = entries(x)
        if given and not isinstance(x, Mapping):
            if all(isinstance(each, Tensor) and not each.has_values for each in given):
                return call_inside(self, x)
            if all(hasattr(type(each), "_through") for each in given):
                return given[0]._through(self, x)
        raise OptionError(
            f"{self.name or type(self).__name__} can be called on an nk.Input, on what another layer gave, or on a "
            f"list of those, but not on {x!r:.80}. To get numbers, use model.predict."
        )

    def build(self, shape: Shape) -> None:
        """Declares the layer's weights, once the shape of its input is known.

        Write it in a layer of your own; netkiln calls it. Assign each `self.weight(...)` to an attribute. You can also
        assign layers or models, alone or in a list or a dict, and call them in `forward`. Their weights are trained and
        saved with the others.

        Args:
            shape: The shape of one row of the input. A layer that is called on a list gets a list of shapes.

        Example:
            >>> class Skip(nk.Layer):
            ...     def build(self, shape):
            ...         self.inner = nk.Dense(shape[-1], activation="relu")
            ...     def forward(self, x, context):
            ...         return x + self.inner(x)
            >>> list(nk.Sequential([Skip()], input_shape=(3,)).named_weights())
            ['skip_1/inner/kernel', 'skip_1/inner/bias']
        """

    def _prepare(self, shape: Shape) -> None:
        self.build(shape)

    def _suited(self, data: Any) -> tuple[Self, Any]:
        """Itself and data from `nk.data`, each changed as far as the other needs. It may be asked again."""
        return self, data

    def forward(self, x: Tensor, context: Context) -> Tensor:
        """Computes the layer's output for a batch of inputs.

        Write it in a layer of your own, with operators and `nk.ops`. It is traced: netkiln runs it on tensors that have
        no numbers yet, and compiles what it did. So:

        - Use `nk.ops.where` in place of an `if` on a tensor. An `if` on an option or on `context.training` is fine.
        - Draw noise with `context.uniform` or `context.normal`. NumPy's random numbers would be drawn only once, and
          for that reason `nk.ops.normal` without a seed is refused.
        - The number of rows, `x.shape[0]`, and the length of an axis of any length are known only when the model runs.
          You can compute with them, as in `x / x.shape[1] ** 0.5`, `nk.ops.arange(x.shape[1])` or `table[:
          x.shape[1]]`, and compare them inside `nk.ops.where`. An `if` or a `range` cannot look at them.
        - A sequence or a batch that is too short for one of your slices is refused, where NumPy would cut it short.

        Args:
            x: A tensor whose first axis is the rows. A layer that is called on a list gets a list of tensors.
            context: Tells whether the model is training, and gives random numbers and masks.

        Returns:
            A tensor whose first axis is the rows. In an `nk.Model` it may also be a list or a dict of them.

        Example:
            >>> class Step(nk.Layer):
            ...     def forward(self, x, context):
            ...         return nk.ops.where(x > 0, 1.0, -1.0)
            >>> print(nk.Sequential([Step()]).predict([[-3, 2]]))
            [[-1.  1.]]
        """
        raise NotImplementedError(f"{type(self).__name__} needs a method forward(self, x, context).")

    def weight(
        self,
        shape: Shape,
        initializer: Any = "glorot_uniform",
        *,
        fans: tuple[int, int] | None = None,
        regularizer: Any = None,
        trainable: bool = True,
    ) -> Tensor:
        """Declares a weight, inside `build`.

        The weight is named after the attribute that you assign it to.

        Args:
            shape: The weight's sizes.
            initializer: How it starts: a name such as `"zeros"`, an object such as `nk.Constant(0.1)`, or a function
                that returns the first values. That function gets one argument, which has `shape`, `fan_in`, `fan_out`,
                and a NumPy generator `random`.
            fans: How many inputs and outputs a unit has, which sets the spread of the Glorot, He and LeCun
                initializers. By default they are the last two sizes, each times the sizes before them, such as a
                convolution's window.
            regularizer: A penalty on the weight, such as `nk.L2(0.01)`.
            trainable: False declares a statistic, which the optimizer leaves alone and `context.update` can set.

        Returns:
            A tensor that stands for the weight in `forward`.

        Example:
            >>> class Shift(nk.Layer):
            ...     def build(self, shape):
            ...         self.offset = self.weight(shape, "ones")
            ...     def forward(self, x, context):
            ...         return x + self.offset
            >>> print(nk.Sequential([Shift()], input_shape=(2,)).named_weights()["shift_1/offset"])
            [1. 1.]
        """
        return self._built.declare(shape, initializer, fans, regularizer, trainable)

    @advising
    def replace(self, **changes: Any) -> Self:
        """Makes a new layer like this one, with some options changed.

        Args:
            **changes: The new value of each option that is to differ.

        Returns:
            A layer without weights, even if this one belongs to a trained model. This one stays as it is.

        Example:
            >>> nk.Dense(8, activation="relu").replace(units=16)
            Dense(16, activation='relu')
        """
        return super().replace(**{name: _unbuilt(value) for name, value in self.options().items()} | changes)

    @property
    def _built(self) -> "Site":
        if "_site" not in vars(self):
            raise StateError(f"{type(self).__name__} is not part of a model yet. Declare weights in build().")
        return vars(self)["_site"]

    def __setattr__(self, name: str, value: Any) -> None:
        # A model holds its own copy of a layer, so a change made afterwards would silently do nothing.
        is_tied = "_site" in vars(self) or ("_tie" in vars(self) and self in vars(self)["_tie"].layers)
        is_option = "_in_use" in vars(self) and any(each.name == name for each in options_of(type(self)))
        if is_option and not (name == "trainable" and is_tied):
            freezing = "To freeze one, set model.layers[i].trainable = False. " * (name == "trainable")
            raise StateError(
                f"A layer's {name} cannot change once it is in a model. {freezing}"
                f"For a new model, use layer.replace({name}={value!r})."
            )
        super().__setattr__(name, value)
        if name == "trainable" and "_tie" in vars(self):
            for each in vars(self)["_tie"].layers:
                vars(each)[name] = self.trainable


def checked_layers(layers: Any) -> list[Layer]:
    """A model among them becomes a layer."""
    if not isinstance(layers, list | tuple):
        raise OptionError(f"The layers must be a list, such as [nk.Dense(8), nk.Dense(1)], not {layers!r:.80}.")
    layers = [each._as_layer() if hasattr(type(each), "_as_layer") else each for each in layers]
    for number, layer in enumerate(layers, 1):
        if not isinstance(layer, Layer):
            hint = f" Call it, as in {layer.__name__}(...)." if isinstance(layer, type) else ""
            raise OptionError(f"Layer {number} is {layer!r:.80}, which is not a layer.{hint}")
    if len(layers) > MOST_LAYERS:
        raise TooLargeError(f"There are {len(layers):,} layers, and the limit is {MOST_LAYERS:,}.")
    return layers


def _unbuilt(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_unbuilt, value))
    return value.replace() if isinstance(value, Layer) and "_site" in vars(value) else value


class Misfit(ShapeError):
    """A layer cannot take its input. The network adds which layer it is, and what it gets from where.

    `needs` ends with a comma if it has said what is wrong by itself, as in "3 numbers, not 2,".
    """

    def __init__(self, needs: str, advice: str = "") -> None:
        super().__init__(f"needs {needs}")
        self.needs, self.advice = needs, advice


def in_words(shape: Shape) -> str:
    sizes = " × ".join("any length" if isinstance(dim, Size) else f"{dim:,}" for dim in shape)
    kinds = {0: "a single number", 1: f"a vector of {sizes}", 2: f"a sequence of {sizes}", 3: f"an image of {sizes}"}
    return kinds.get(len(shape), f"an array of {sizes}")


def features(shape: Shape) -> int:
    """The size of the last axis."""
    if not shape or isinstance(shape[-1], Size):
        raise Misfit("a last axis of fixed size", "Give input_shape a number of features, as in (None, 1).")
    return shape[-1]
