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
    """Prints each layer with the shape of its output and its number of weights.

    Example:
        >>> nk.Sequential([nk.Dense(4), nk.Dense(1)], input_shape=(3,)).summary()
        name     layer     output  weights
        ----------------------------------
        input              (3,)
        dense_1  Dense(4)  (4,)         16
        dense_2  Dense(1)  (1,)          5
        ----------------------------------
        21 weights, 21 of them trainable
    """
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
    """Draws the network, as a picture that shows itself in a notebook and can be saved as SVG.

    Args:
        x: A dataset, or rows. With them it also shows what each layer gives, dead units and vanishing gradients.
        y: The targets of those rows, which the gradients need. A dataset brings its own.
        view: `"units"` draws each unit and weight of a small chain of `Dense` layers. `"blocks"` draws each layer of
            any network. `"unrolled"` draws the first recurrent layer step by step in time. By default it is the first
            of those that suits.
        unfold: Whether blocks, inner models and long stretches of layers are opened. By default the small ones are.
        truncate: For `"unrolled"`, the number of steps at which to show truncated BPTT.
        width: The width in pixels. A network that is longer goes on in the next row.

    Returns:
        A `Diagram`.

    Example:
        >>> model = nk.Sequential([nk.Dense(4), nk.Dense(1)], input_shape=(3,))
        >>> model.diagram(view="blocks").save("network.svg")
        >>> "dense_2" in model.diagram(view="blocks").svg
        True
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
    """Says what the model relies on overall, or gives the reasons for single predictions.

    Overall, a column's importance is how much the error rises when its values are shuffled among the rows. For one row,
    each column's contribution is its Shapley value, and the contributions add up to the row's prediction less the
    average prediction. Pictures get a saliency map and Grad-CAM.

    Args:
        x: A dataset from `nk.data`, for what matters overall; or rows as `predict` takes them, for their reasons.
        y: The targets of the rows `x`. With them, it explains what matters overall in those rows.
        part: The part of a dataset to measure on. By default it is the test part, if there is one. Use `"validation"`
            if you will drop columns because of what you see.
        target: The class or the target column to explain. By default it is the positive one of two classes, the
            likeliest of more or for a picture, and the first of several numbers.
        output: The name of the output to explain, if there are several. By default it is the first.
        background: The rows that a row is compared with, or a dataset for its training rows. By default they are made
            up from each column's mean, spread, range and categories, since a model holds no training rows.
        layer: The name or the index of the layer that Grad-CAM looks at. By default it is the last whose output is at
            least 4 by 4, pooling aside.

    Returns:
        An `Explanation` of what matters overall, or the `Reasons` for rows. Both print, draw in a notebook, and save as
        a web page.

    Example:
        >>> model = nk.Sequential([nk.Dense(1)], input_shape=(2,))
        >>> model.set_weights([[[3.0], [0.0]], [0.0]])  # it predicts 3 times the first input
        >>> model.explain(np.array([[2.0, 5.0]]), background=np.zeros((1, 2))).contributions.to_numpy().tolist()
        [[6.0, 0.0]]
    """
    from netkiln.explanations.front import explain

    return explain(self._state, self._preprocessing, self.loss, x, y, part, target, output, background, layer)


def layer_output(self: "Model", layer: str | int, x: Any, *, batch_size: int | None = None) -> NDArray[Any]:
    """Gives what one layer puts out for some rows, such as an embedding or an autoencoder's code.

    Args:
        layer: The layer's name, as `model.summary()` shows it, or its index in `model.layers`.
        x: Rows, as for `predict`.
        batch_size: How many rows to compute at a time. By default netkiln chooses.

    Returns:
        An array with a row for each row of `x`.

    Example:
        >>> model = nk.Sequential([nk.Dense(2, name="code"), nk.Dense(8)], input_shape=(8,))
        >>> model.layer_output("code", np.ones((5, 8))).shape
        (5, 2)
    """
    x, batch = predictions.rows_of(x, self._preprocessing), BATCH_SIZE.check(batch_size, "layer_output")
    state = self._ready(x)
    return predictions.outputs_for(state, self._preprocessing, x, batch, state.network.site(layer).name)


def layer_states(self: "Model", layer: str | int, x: Any) -> dict[str, Any]:
    """Gives what a recurrent layer holds after each step of some sequences.

    Args:
        layer: The layer's name, or its index in `model.layers`. For a block such as `Bidirectional`, you get the states
            of each cell inside, under names like `"gru_1/h"`.
        x: Sequences, as for `predict`.

    Returns:
        A dict with an array (rows, time, ...) for each part of the state, or a list of arrays if the sequences differ
        in length.

    Example:
        >>> model = nk.Sequential([nk.LSTM(4)], input_shape=(None, 1))
        >>> states = model.layer_states("lstm_1", np.ones((2, 6, 1)))
        >>> states["h"].shape, states["c"].shape
        ((2, 6, 4), (2, 6, 4))
    """
    x = predictions.rows_of(x, self._preprocessing)
    return inside.layer_states(self._ready(x), self._preprocessing, x, layer)


def attention_maps(self: "Model", layer: str | int, x: Any) -> Any:
    """Gives where each head of an attention layer looks.

    Args:
        layer: The name of a `MultiHeadAttention` or a `TransformerBlock`, or its index in `model.layers`.
        x: Rows, as for `predict`.

    Returns:
        An array (rows, heads, queries, keys), which sums to 1 over the keys. For sequences of unequal length it is a
        list, with an array for each row.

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
    """Computes the loss of all the rows as one batch, and its gradient, without changing the model.

    To check it against finite differences, build the model with `dtype="float64"`.

    Args:
        x: Rows as for `fit`, or a dataset, whose training part is used.
        y: The targets of those rows.
        loss: As for `fit`. By default it is the model's.
        method: For a recurrent network: `"bptt"`, `"rtrl"` or `"trace"`. The first two give the same gradient.
        truncate: For `"bptt"`, the number of steps after which the gradient is cut.
        update_every: For the other methods, how many steps are taken together. The weights stay fixed all the same.
        sample_weight: A factor for the loss of each row, or of each step.
        training: Whether dropout and batch normalisation act as in the next step of `fit`, and not as in `predict`.
        loss_weights: A factor for the loss of each output.
        step: An `nk.TrainingStep`, in place of a loss.

    Returns:
        The loss, and a list with the gradient of each trainable weight, in the order of `get_weights`.

    Example:
        >>> model = nk.Sequential([nk.Dense(1, kernel_initializer="ones")], input_shape=(1,))
        >>> loss, (kernel, bias) = model.gradients([[3.0]], [1.0], loss="mse")  # the loss is (3w + b − 1)²
        >>> print(loss, kernel, bias)
        4.0 [[12.]] [4.]
    """
    asked = self._settings.asking(loss=loss, metrics=(), loss_weights=loss_weights, step=step)
    feed = self._feed(x, y, sample_weight, asked, "train")[0]
    if online := sequences.sequence_method("gradients", feed, method, truncate, update_every, len(feed.examples)):
        return sequences.gradients(self._state, feed, online, bool(training))
    return passes.gradients(self._state, feed, bool(training))


def gradient_by_lag(self: "Model", x: Any, y: Any = None) -> dict[str, NDArray[Any]]:
    """Measures how far back in time the gradient of the last step's loss reaches.

    Where the numbers have faded to nearly 0, the network learns almost nothing from inputs that lie so far back.

    Args:
        x: Sequences, or a dataset, whose validation part is used. At most 128 rows are taken, evenly spaced.
        y: The targets of those sequences.

    Returns:
        A dict with an array for each recurrent layer. Entry k is the mean size of the gradient at the layer's input, k
        steps before the last.

    Example:
        >>> model = nk.Sequential([nk.GRU(4), nk.Dense(1)], input_shape=(20, 1), seed=0)
        >>> sizes = model.gradient_by_lag(np.ones((2, 20, 1)), np.ones(2))["gru_1"]
        >>> print(sizes.shape, sizes[19] < sizes[0] / 10)
        (20,) True
    """
    feed = self._feed(x, y, None, self._settings.asking(metrics=()), "validation")[0]
    return lags.gradient_by_lag(self._state, feed.examples, feed.aim.objectives)
