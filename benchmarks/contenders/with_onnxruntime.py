"""onnxruntime with all its graph optimisations, on an export from PyTorch for the batch's exact shape."""

import io
import warnings

import onnxruntime
import torch

from contenders import published


class _Attention(torch.autograd.Function):
    """Exports as onnxruntime's fused operator, which its optimiser for transformers would put there."""

    @staticmethod
    def forward(context, x, kernel, bias, heads, real):
        return published.attention(x, kernel.T, bias, heads, None if real is None else real.bool())

    @staticmethod
    def symbolic(graph, x, kernel, bias, heads, real):
        masks = [] if real is None else [real]
        return graph.op("com.microsoft::Attention", x, kernel, bias, *masks, num_heads_i=heads).setType(x.type())


def _attention(x, weight, bias, heads, real):
    return _Attention.apply(x, weight.T, bias, heads, None if real is None else real.int())


def features(workload, weights, device):
    network, file = published.network(workload, attention=_attention), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # that tracing fixes the shapes
        torch.onnx.export(
            network, (torch.from_numpy(workload.data()),), file, input_names=["x"], opset_version=20, dynamo=False
        )
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    return lambda x: session.run(None, {"x": x})[0]
