"""`nk.TrainingStep`: losses that the user computes from a batch, each of which may train its own layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from netkiln.errors import DataError, OptionError, ShapeError, unknown
from netkiln.graph import Tensor
from netkiln.graph.primitives import floating, stored
from netkiln.graph.sizes import ROWS
from netkiln.graph.steps import opaque
from netkiln.graph.tensor import in_order
from netkiln.graph.tracing import written_by
from netkiln.layers.context import Context, Values, entries, shaped_like
from netkiln.layers.submodel import run
from netkiln.network.network import Network, Sizes
from netkiln.network.ports import Port, numbered
from netkiln.options import Declared, Registry, from_config
from netkiln.running.inputs import Inputs, by_position, check_row_counts
from netkiln.running.padding import padded

STEPS: Registry[type["TrainingStep"]] = Registry("training step")


class TrainingStep(Declared):
    """The base of a training step of your own, for training that one loss against targets cannot express.

    Subclass it, write `losses`, and give it to `fit` as `step=`. Declare any options as fields, as for a layer. netkiln
    compiles the step, finds the gradients and updates the weights. The model remembers the step and saves it, so a
    later `fit` or `evaluate` uses it too, until one is given a `loss`.

    Example:
        >>> @nk.register
        ... class Denoising(nk.TrainingStep):
        ...     noise: float = 0.1
        ...     def losses(self, model, x, y, context):
        ...         return (model(x + self.noise * context.normal(x)) - x) ** 2
        >>> model = nk.Sequential([nk.Dense(2), nk.Dense(4)], input_shape=(4,))
        >>> list(model.fit(np.ones((8, 4)), step=Denoising(noise=0.2), progress=False))
        ['loss']
    """

    def losses(self, model: "TracedModel", x: Any, y: Any, context: Context) -> Tensor | Mapping[str, Tensor]:
        """Computes the losses of one batch.

        All the gradients of a step are taken at the same weights, and then all the updates are made.

        Args:
            model: `model(x)` runs the whole model, and `model["name"](x)` one of its layers or inner models.
            x: A batch of the `x` that `fit` was given: a tensor, or a dict of them. It need not fit the model's inputs.
                Whole numbers arrive as int32.
            y: The same for `y`, or None.
            context: As in a layer. Here `context.normal` works in validation too.

        Returns:
            A tensor, whose mean all the weights learn to make smaller. Or a dict of tensors by the names of layers or
            inner models: each then trains only that one, and is recorded under a name such as `"critic_loss"`.

        Example:
            >>> @nk.register
            ... class OnlyTheHead(nk.TrainingStep):
            ...     def losses(self, model, x, y, context):
            ...         return {"head": abs(model(x) - y)}
            >>> model = nk.Sequential([nk.Dense(2), nk.Dense(1, name="head")], input_shape=(4,))
            >>> "head_loss" in model.fit(np.ones((8, 4)), np.ones((8, 1)), step=OnlyTheHead(), progress=False)
            True
        """
        raise OptionError(f"{type(self).__name__} needs a method losses(self, model, x, y, context).")


def checked_step(given: Any) -> TrainingStep:
    """A copy, since the compiled step would not follow a later change of its options."""
    if isinstance(given, Mapping):
        return from_config(given, STEPS)
    if not isinstance(given, TrainingStep):
        hint = f" Call it, as in {given.__name__}()." if isinstance(given, type) else ""
        raise OptionError(f"step must be an object of a subclass of nk.TrainingStep, not {given!r:.80}.{hint}")
    return given.replace()


class TracedModel:
    """A model as a step sees it: it takes tensors, and gives tensors."""

    def __init__(self, network: Network, context: Context) -> None:
        self._network, self._context = network, context

    def __call__(self, x: Values) -> Values:
        network = self._network
        found = by_position(x, network.inputs, "what the step gives the model", "input")
        inputs = self._tensors([found.get(i) for i in range(len(network.inputs))], "The model")
        outputs = run(network.wiring, network.calls, inputs, self._context, any_shape=True)
        return outputs[0] if len(outputs) == 1 else {x.name: y for x, y in zip(network.outputs, outputs, strict=True)}

    def __getitem__(self, name: str | int) -> Callable[[Values], Values]:
        site = self._network.site(name)

        def call(x: Values) -> Values:
            x = shaped_like(x, self._tensors(entries(x), f"The layer {site.name}"))
            return self._context.call(site.for_input(x).layer, x)

        return call

    def _tensors(self, given: Sequence[Any], taker: str) -> list[Tensor]:
        for each in (each for each in given if not isinstance(each, Tensor) or each.shape[:1] != (ROWS,)):
            raise ShapeError(f"{taker} needs tensors with as many rows as the batch, but the step gives {each!r:.80}.")
        return [self._context.same_steps(each, opaque(each)) for each in given]


@dataclass(frozen=True)
class StepInputs:
    """A step with the arrays that it is fed, which take the place of the network's inputs. It is a program's key."""

    step: TrainingStep = field(compare=False)
    identity: tuple[type, str]
    arrays: tuple[tuple[str, str | None, tuple[int, ...], bool], ...]  # "x" or "y", its key, a row's shape, is whole
    network: Network | None = None

    @classmethod
    def of(cls, step: TrainingStep, x: Any, y: Any, network: Network | None) -> tuple[Self, Inputs]:
        if network and len(network.inputs) > 1 and isinstance(x, list | tuple) and len(x) == len(network.inputs):
            x = {port.name: each for port, each in zip(network.inputs, x, strict=True)}
        parts, arrays = {}, []
        for stem, given in (("x", x), ("y", y)):
            for key, each in given.items() if isinstance(given, Mapping) else [(None, given)] * (given is not None):
                values, lengths = parts[_label(stem, key)] = padded(each, _label(stem, key))
                if lengths is not None:
                    raise unequal_lengths(step)
                arrays.append((stem, key, tuple(values.shape[1:]), values.dtype.kind in "iu"))
        if not arrays or arrays[0][0] != "x":
            raise DataError(f"x must be an array or a dict of arrays, but is {x!r:.80}.")
        check_row_counts({label: each.values for label, each in parts.items()})
        return cls(step, (type(step), repr(step)), tuple(arrays), network), Inputs(tuple(parts.values()))

    @cached_property
    def inputs(self) -> list[Port]:
        assert self.network
        return [
            Port(key or stem, shape, "int32" if is_whole else self.network.dtype, numbered("x", i), _label(stem, key))
            for i, (stem, key, shape, is_whole) in enumerate(self.arrays)
        ]

    @cached_property
    def checks(self) -> list[tuple[Tensor, Tensor, str]]:
        """Those on the data itself. Ids that the step computes give NaN if they are out of range."""
        context, arrays = Context(True, stored("key", (), "int32")), {each.array for each in self.inputs}
        self.losses([each.whole() for each in self.inputs], context)
        sources = ({x.setting.array for x in in_order([each[1]]) if x.op == "stored"} for each in context.checks)
        return [check for check, used in zip(context.checks, sources, strict=True) if used <= arrays]

    def check_lengths(self, sizes: Sizes) -> None:
        """Its arrays have fixed sizes, which the layers check as they are traced."""

    def losses(self, batch: Sequence[Tensor], context: Context) -> dict[str | None, Tensor]:
        """For each layer that is named, or for None, a loss of each row or of the whole batch."""
        assert self.network
        given: dict[str, Any] = {"x": None, "y": None}
        for (stem, key, *_), tensor in zip(self.arrays, batch, strict=True):
            given[stem] = tensor if key is None else (given[stem] or {}) | {key: tensor}
        title, context.dtype = f"the step {type(self.step).__name__}", self.network.dtype
        context.trims = False  # the step may give the model other rows than those that were counted
        with written_by(title):
            found = self.step.losses(TracedModel(self.network, context), given["x"], given["y"], context)
        named: dict[Any, Any] = dict(found) if isinstance(found, Mapping) and found else {None: found}
        if not all(isinstance(each, Tensor) for each in named.values()):
            raise ShapeError(f"The losses of {title} must be a tensor or a dict of them, not {found!r:.200}.")
        known = [site.name for site in self.network.sites]
        for name in (each for each in named if each is not None and each not in known):
            raise OptionError(
                f"Each loss of {title} is named for the layer that it trains. {unknown('layer', name, known)}"
            )
        return {name: floating(x).mean(range(x.shape[:1] == (ROWS,), x.ndim)) for name, x in named.items()}


def unequal_lengths(step: TrainingStep) -> ShapeError:
    return ShapeError(
        f"The step {type(step).__name__} would read the padding of sequences that differ in length, or targets that "
        "are missing. Cut the sequences to one length, or pad them yourself and use nk.Masking."
    )


def _label(stem: str, key: str | None) -> str:
    return stem if key is None else f"{stem}[{key!r}]"
