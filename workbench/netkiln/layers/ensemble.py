"""Several networks of one design that train side by side and answer together."""

import math
from dataclasses import KW_ONLY
from typing import Any

from netkiln.graph import Tensor, ops
from netkiln.graph.primitives import total
from netkiln.graph.sizes import Shape
from netkiln.layers.base import LAYERS, Context, Layer
from netkiln.layers.blocks import as_stack
from netkiln.options import option


@LAYERS.add
class Ensemble(Layer):
    """Runs several copies of its layers, each with weights of its own, and averages their outputs.

    The members start from different random weights and so make different mistakes, which partly cancel. If the
    ensemble is a model's last layer, each member learns the targets by itself, and the training loss is the mean of
    the members' losses. That is higher than the loss of their joint answer. In any other place, and in online learning,
    only the average is trained. A layer that you freeze is frozen in every member.

    Equation:
        y = (member₁(x) + ... + memberₙ(x)) / n

    Shapes:
        As those of one member.

    Example:
        >>> model = nk.Sequential([nk.Ensemble([nk.Dense(2)], members=5)], input_shape=(3,))
        >>> model.output_shape, len(model.get_weights())  # a kernel and a bias for each member
        ((2,), 10)
    """

    family, nests, knows_padding, keeps_whole_numbers = "Blocks", True, True, True
    layers: Any = option(help="The layers of one member", kind="stack", convert=as_stack, suggested=())
    _: KW_ONLY
    members: int = option(4, "How many copies to average", minimum=1, maximum=256)

    def build(self, shape: Shape) -> None:
        self._members = self._built.attach_members(self.layers, self.members, shape)
        vars(self).update(layers=self._members[0])

    def forward(self, x: Tensor, context: Context) -> Tensor:
        outputs = [context.chain(each, x) for each in self._members]
        if len(set(outputs)) == 1:
            return outputs[0]
        # Probabilities are averaged by their logarithms, and end as they did, so that a cross-entropy keeps its digits.
        if outputs[0].logits is not None:
            mean = ops.softmax(_log_mean([ops.log_softmax(each.logits) for each in outputs]))
        elif outputs[0].op == "sigmoid":
            yes, no = (_log_mean([-ops.softplus(sign * each.inputs[0]) for each in outputs]) for sign in (-1, 1))
            mean = ops.sigmoid(yes - no)
        else:
            mean = total(outputs) / len(outputs)
        context.members[mean] = outputs
        if levels := context.quantiles.get(outputs[0]):
            found = [context.quantiles[each] for each in outputs]
            context.quantiles[mean] = {level: total(each[level] for each in found) / len(found) for level in levels}
        return mean


def _log_mean(logarithms: list[Tensor]) -> Tensor:
    return ops.logsumexp(ops.stack(logarithms, -1)) - math.log(len(logarithms))
