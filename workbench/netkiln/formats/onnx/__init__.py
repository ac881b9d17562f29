"""Writes a model's prediction as an ONNX file. docs/guide/onnx.md is the manual. Importing this needs `onnx`."""

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from netkiln.data.dataset import Preprocessing
from netkiln.errors import OptionError, TooLargeError
from netkiln.files import replacing
from netkiln.formats.onnx import raw, texts
from netkiln.formats.onnx.primitives import Translation, Untranslatable
from netkiln.formats.onnx.writer import GraphWriter, declared
from netkiln.graph import Tensor, ops
from netkiln.graph.tensor import in_order
from netkiln.layers.context import Context, entries
from netkiln.network.network import Network
from netkiln.version import __version__

OPSET, IR_VERSION = 18, 8
MOST_BYTES = 2_000_000_000  # of weights: an ONNX file ends at 2 GiB


def write(
    path: str | os.PathLike[str],
    network: Network,
    weights: Sequence[NDArray[Any]],
    preprocessing: Preprocessing | None,
    loss: str | None,
) -> None:
    if (size := sum(each.nbytes for each in weights)) > MOST_BYTES:
        raise TooLargeError(f"The weights take {size:,} bytes, and an ONNX file holds {MOST_BYTES:,}. Use model.save.")
    inputs, outputs, context = _traced(network, preprocessing, loss)
    writer = GraphWriter({name: each.shape for name, each in inputs.items()}, outputs)
    known = {each.tensor: (each.name, values) for each, values in zip(network.weights, weights, strict=True)}
    try:
        results = Translation(writer, inputs, known).outputs([*outputs.values()])
    except Untranslatable as error:
        raise OptionError(
            f"The model cannot be exported: {_user_of(error.node, network, context)} uses the operation "
            f"{error.node.op}, which has no counterpart in ONNX. Use another layer there, or model.save."
        ) from None
    nodes = [*writer.nodes, *(helper.make_node("Identity", [a], [b]) for a, b in zip(results, outputs, strict=True))]
    given, taken = ([declared(name, x.dtype, x.shape) for name, x in each.items()] for each in (inputs, outputs))
    model = helper.make_model(
        helper.make_graph(nodes, "netkiln", given, taken, writer.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="netkiln",
        producer_version=__version__,
        doc_string="\n".join(preprocessing.describe() if preprocessing else ()),
    )
    helper.set_model_props(model, {name: json.dumps(value) for name, value in texts.metadata(preprocessing).items()})
    with replacing(path) as target:
        target.write(model.SerializeToString())


def _traced(
    network: Network, preprocessing: Preprocessing | None, loss: str | None
) -> tuple[dict[str, Tensor], dict[str, Tensor], Context]:
    """The inputs and the outputs, by name."""
    context, outputs = Context(trims=bool(preprocessing)), {}
    if preprocessing:
        inputs, x = texts.inputs_and_rows(network, preprocessing)
        dtype = next((each.dtype for each in inputs.values() if each.dtype != "int32"), network.dtype)
        found = [raw.decoded(network.forward(x, context), dtype, network, preprocessing, loss)]
    else:
        inputs = {each.name: each.whole() for each in network.inputs}
        found = network.trace([*inputs.values()], context)
    for port, y in zip(network.outputs, found, strict=True):
        name = port.name
        while name in inputs or name in outputs:  # ONNX has one set of names for both
            name += "_output"
        outputs[name] = _checked(y, context)
    return inputs, outputs, context


def _checked(y: Tensor, context: Context) -> Tensor:
    """A graph cannot raise an error, so a row that `predict` would refuse gives NaN."""
    for holds, _, _ in context.checks:
        sound = holds.astype("int32").min(range(1, holds.ndim)) > 0
        y = ops.where(sound.reshape(sound.shape[0], *(1,) * (y.ndim - 1)), y, np.nan)
    return y


def _user_of(node: Tensor, network: Network, context: Context) -> str:
    """The first layer whose output needs `node`."""
    for name, output in context.outputs.items():
        order = in_order(entries(output))
        if node in {*order, *(each for scan in order if scan.op == "scan" for each in scan.setting.body)}:
            return network.site(name).title
    return "a layer"
