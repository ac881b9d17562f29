"""The training step of a generative adversarial network."""

from typing import Any

from netkiln.graph import Tensor, ops
from netkiln.layers.context import Context
from netkiln.training.own_steps import STEPS, TracedModel, TrainingStep


@STEPS.add
class GANStep(TrainingStep):
    """Trains a critic to tell real rows from made-up ones, and a generator to fool it.

    Give it to `fit` as `step=`. The model is a stack of two inner models. The one named `"generator"` turns normal
    noise, of the model's input shape, into a row. The one named `"critic"` gives a row one number, which is higher the
    more real the row looks. Afterwards, `model.sample` makes new rows.

    Equation:
        fake = critic(generator(noise))
        generator's loss = softplus(−fake)
        critic's loss = softplus(fake) + softplus(−critic(x))

    Example:
        >>> generator = nk.Sequential([nk.Dense(8, activation="relu"), nk.Dense(2)], name="generator")
        >>> critic = nk.Sequential([nk.Dense(8, activation="relu"), nk.Dense(1)], name="critic")
        >>> gan = nk.Sequential([generator, critic], input_shape=(4,))
        >>> list(gan.fit(np.ones((8, 2)), step=nk.GANStep(), progress=False))
        ['loss', 'generator_loss', 'critic_loss']
    """

    def losses(self, model: TracedModel, x: Any, y: Any, context: Context) -> dict[str, Tensor]:
        """Each one's cross-entropy on a batch: the critic's for the truth, and the generator's for "real"."""
        made = model["generator"](context.normal((x.shape[0], *model._network.row_shape)))
        fake: Any = model["critic"](made)
        real: Any = model["critic"](x)
        return {"generator": ops.softplus(-fake), "critic": ops.softplus(fake) + ops.softplus(-real)}
