"""The training step of a generative adversarial network."""

from typing import Any

from netkiln.graph import Tensor, ops
from netkiln.layers.context import Context
from netkiln.training.own_steps import STEPS, TracedModel, TrainingStep


@STEPS.add
class GANStep(TrainingStep):
    """Trains a critic to tell real rows from made-up ones, and a generator to fool it. Give it to `fit` as `step=`.

    The model is a chain of two inner models. The one named "generator" makes a row of normal noise, which is the
    model's input. The one named "critic" gives a row one number, which is higher the more real it looks.

    Example:
        generator = nk.Sequential([nk.Dense(32, activation="relu"), nk.Dense(2)], name="generator")
        critic = nk.Sequential([nk.Dense(32, activation="relu"), nk.Dense(1)], name="critic")
        nk.Sequential([generator, critic], input_shape=(4,)).fit(points, step=nk.GANStep())
    """

    def losses(self, model: TracedModel, x: Any, y: Any, context: Context) -> dict[str, Tensor]:
        """Each one's cross-entropy on a batch: the critic's for the truth, and the generator's for "real"."""
        made = model["generator"](context.normal((x.shape[0], *model._network.row_shape)))
        fake: Any = model["critic"](made)
        real: Any = model["critic"](x)
        return {"generator": ops.softplus(-fake), "critic": ops.softplus(fake) + ops.softplus(-real)}
