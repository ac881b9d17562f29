"""The methods of `Model` that look inside it."""

from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import NDArray

from netkiln.console import print_safely
from netkiln.inference import inside, predictions
from netkiln.network.summary import summary as summary_of
from netkiln.training import lags, passes
from netkiln.training.fit_options import GivenLoss, GivenWeights
from netkiln.training.online import sequences
from netkiln.training.own_steps import TrainingStep
from netkiln.training.settings import BATCH_SIZE

if TYPE_CHECKING:
    from netkiln.diagram.front import Diagram
    from netkiln.model.model import Model


def summary(self: "Model") -> None:
    """Prints each layer with its output's shape and its number of weights."""
    print_safely(summary_of(self._network))


def diagram(
    self: "Model",
    x: Any = None,
    y: Any = None,
    *,
    view: Literal["units", "blocks", "unrolled"] | None = None,
    unfold: bool | None = None,
    truncate: int | None = None,
    width: int = 820,
) -> "Diagram":
    """A picture of the network, which shows itself in a notebook and can be saved as SVG.

    Args:
        x: A dataset, or rows. With them it also shows what each layer gives, dead units and vanishing gradients.
        y: The targets of those rows.
        view: "units" draws each unit and weight of a small dense network, "blocks" each layer, and "unrolled" the
            first recurrent layer in time. None takes the first of those that suits.
        unfold: Whether blocks, inner models and long stretches of layers are opened. None opens the small ones.
        truncate: For "unrolled", the number of steps at which to show truncated BPTT.
        width: In pixels. A network that is longer goes on in the next row.

    Example:
        model.diagram(data).save("network.svg")
    """
    from netkiln.diagram.front import diagram_of

    return diagram_of(self, x, y, view, unfold, truncate, width)


def explain(
    self: "Model",
    x: Any,
    y: Any = None,
    *,
    part: str | None = None,
    target: Any = None,
    output: str | None = None,
    background: Any = None,
    layer: str | int | None = None,
) -> Any:
    """What the model relies on overall, or the reasons for single predictions. It prints, and draws in a notebook.

    Args:
        x: Data from `nk.data`, for what matters overall; or rows as `predict` takes them, for their reasons.
        y: The targets of the rows `x`. With them too, it explains what matters overall.
        part: The part of the data to measure on. By default the test part, if there is one.
        target: The class or the target column to explain. By default the positive one of two classes, the likeliest
            of more or of a picture, and the first of several numbers.
        output: The name of the output to explain, if there are several. By default the first.
        background: The data, or rows, whose average prediction a row's reasons start from. By default, stand-ins
            are made from what the model knows of its training rows.
        layer: The name or the index of the layer that Grad-CAM looks at. By default the last that suits.

    Returns:
        An `Explanation`, with `importance`, `effects` and `steps`; or `Reasons`, with `contributions`, `steps`,
        `words`, `saliency` and `grad_cam`.

    Example:
        model.explain(data).importance
        model.explain(data.test.raw[:1]).contributions
    """
    from netkiln.explanations.front import explain

    return explain(self._state, self._preprocessing, self.loss, x, y, part, target, output, background, layer)


def layer_output(self: "Model", layer: str | int, x: Any, *, batch_size: int | None = None) -> NDArray[Any]:
    """What a layer, given by its name or its index in `layers`, puts out for the rows `x`."""
    x, batch = predictions.rows_of(x, self._preprocessing), BATCH_SIZE.check(batch_size, "layer_output")
    state = self._ready(x)
    return predictions.outputs_for(state, self._preprocessing, x, batch, state.network.site(layer).name)


def layer_states(self: "Model", layer: str | int, x: Any) -> dict[str, Any]:
    """What a recurrent layer holds after each step of the sequences `x`: by name, arrays (rows, time, ...)."""
    x = predictions.rows_of(x, self._preprocessing)
    return inside.layer_states(self._ready(x), self._preprocessing, x, layer)


def attention_maps(self: "Model", layer: str | int, x: Any) -> Any:
    """Where each head of an attention layer looks: (rows, heads, queries, keys), which sums to 1 over the keys.

    For sequences of unequal length it is a list, with an array for each row.

    Args:
        layer: The name of a MultiHeadAttention or a TransformerBlock, or its index in `layers`.
        x: Rows, as for `predict`.

    Example:
        >>> model = nk.Sequential([nk.MultiHeadAttention(2, 4)], input_shape=(5, 3))
        >>> model.attention_maps(0, np.ones((1, 5, 3))).shape
        (1, 2, 5, 5)
    """
    x = predictions.rows_of(x, self._preprocessing)
    return inside.attention_maps(self._ready(x), self._preprocessing, x, layer)


def gradients(
    self: "Model",
    x: Any,
    y: Any = None,
    *,
    loss: GivenLoss = None,
    method: str = "bptt",
    truncate: int | None = None,
    update_every: int | None = None,
    sample_weight: Any = None,
    training: bool = True,
    loss_weights: GivenWeights = None,
    step: TrainingStep | None = None,
) -> tuple[float, list[NDArray[Any]]]:
    """The loss over all the rows as one batch, and its gradient for each trainable weight. It changes nothing.

    With `training`, dropout and batch normalisation act as they would in the next step of `fit`.
    """
    asked = self._settings.asking(loss=loss, metrics=(), loss_weights=loss_weights, step=step)
    feed = self._feed(x, y, sample_weight, asked, "train")[0]
    if online := sequences.sequence_method("gradients", feed, method, truncate, update_every, len(feed.examples)):
        return sequences.gradients(self._state, feed, online, bool(training))
    return passes.gradients(self._state, feed, bool(training))


def gradient_by_lag(self: "Model", x: Any, y: Any = None) -> dict[str, NDArray[Any]]:
    """For each recurrent layer, the mean size of the last step's loss gradient at its input, 0, 1, 2... steps back.

    Of data from `nk.data` it takes the validation part.
    """
    feed = self._feed(x, y, None, self._settings.asking(metrics=()), "validation")[0]
    return lags.gradient_by_lag(self._state, feed.examples, feed.aim.objectives)
