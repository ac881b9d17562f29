"""Outputs beside onnxruntime's, for nodes that are written out here. ONNX has its channels first."""

import numpy as np
import pytest

import netkiln as nk
from layers.random_models import assert_close, normal, random_model

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

IMAGE, SEQUENCE = (9, 8, 4), (11, 4)


def run(op, *inputs, **attributes):
    helper, arrays = onnx.helper, {f"in{i}": np.asarray(each) for i, each in enumerate(inputs)}
    typed = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in arrays.items()
    ]
    output = helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph([helper.make_node(op, list(arrays), ["out"], **attributes)], op, typed, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, arrays)[0]


def run_channels_first(op, x, *weights, **attributes):
    return np.moveaxis(run(op, np.moveaxis(x, -1, 1), *weights, **attributes), 1, -1)


def predicted(layer, shape):
    model, x = random_model([layer], shape), normal(3, *shape)
    return model.predict(x), x, model.get_weights()


@pytest.mark.parametrize(
    ("layer", "attributes"),
    [
        (nk.Conv2D(5, 3), {}),
        (nk.Conv2D(5, (2, 3), strides=(3, 2)), {"strides": [3, 2]}),
        (nk.Conv2D(5, 4, padding="same"), {"auto_pad": "SAME_UPPER"}),
        (nk.Conv2D(5, 3, strides=2, padding="same"), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        (nk.Conv2D(5, 3, padding=2), {"pads": [2, 2, 2, 2]}),
        (nk.Conv2D(5, 3, padding=(1, 3)), {"pads": [1, 3, 1, 3]}),
        (nk.Conv2D(5, 2, padding=((0, 3), (2, 1))), {"pads": [0, 2, 3, 1]}),
        (nk.Conv2D(5, 3, dilation_rate=(2, 3), strides=2), {"dilations": [2, 3], "strides": [2, 2]}),
        (nk.Conv2D(6, 3, groups=2), {"group": 2}),
        (nk.Conv2D(8, 3, groups=4, padding=1), {"group": 4, "pads": [1, 1, 1, 1]}),
        (nk.Conv2D(5, 1, use_bias=False), {}),
        (nk.Conv1D(5, 3, strides=2), {"strides": [2]}),
        (nk.Conv1D(5, 4, padding="same"), {"auto_pad": "SAME_UPPER"}),
        (nk.Conv1D(5, 3, padding="causal", dilation_rate=2), {"pads": [4, 0], "dilations": [2]}),
        (nk.Conv1D(6, 3, padding=(1, 2), groups=2), {"pads": [1, 2], "group": 2}),
    ],
    ids=repr,
)
def test_convolution_matches(layer, attributes):
    outputs, x, (kernel, *bias) = predicted(layer, IMAGE if layer.rank == 2 else SEQUENCE)
    assert_close(outputs, run_channels_first("Conv", x, np.moveaxis(kernel, (-1, -2), (0, 1)), *bias, **attributes))


@pytest.mark.parametrize(
    ("options", "attributes"),
    [
        ({}, {}),
        ({"strides": (2, 3)}, {"strides": [2, 3]}),
        ({"strides": 2, "padding": "same"}, {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ({"strides": 2, "padding": ((1, 0), (2, 1))}, {"strides": [2, 2], "pads": [1, 2, 0, 1]}),
        ({"strides": 3, "output_padding": (2, 1)}, {"strides": [3, 3], "output_padding": [2, 1]}),
        ({"strides": 2, "dilation_rate": 2, "padding": 1}, {"strides": [2, 2], "dilations": [2, 2], "pads": [1] * 4}),
    ],
    ids=repr,
)
def test_transposed_convolution_matches(options, attributes):
    outputs, x, (kernel, bias) = predicted(nk.Conv2DTranspose(5, (3, 4), **options), IMAGE)
    assert_close(outputs, run_channels_first("ConvTranspose", x, kernel.transpose(3, 2, 0, 1), bias, **attributes))


@pytest.mark.parametrize(
    ("kind", "op", "sign"), [("Max", "MaxPool", 1), ("Min", "MaxPool", -1), ("Avg", "AveragePool", 1)]
)
@pytest.mark.parametrize(
    ("options", "attributes"),
    [
        ({"pool_size": 2}, {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ({"pool_size": (3, 2), "strides": (1, 3)}, {"kernel_shape": [3, 2], "strides": [1, 3]}),
        (
            {"pool_size": 4, "strides": 3, "padding": "same"},
            {"kernel_shape": [4, 4], "strides": [3, 3], "auto_pad": "SAME_UPPER"},
        ),
        (
            {"pool_size": 3, "padding": ((1, 2), (0, 1))},
            {"kernel_shape": [3, 3], "strides": [3, 3], "pads": [1, 0, 2, 1]},
        ),
        (
            {"pool_size": 3, "strides": 2, "ceil_mode": True},
            {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
        ),
        (
            {"pool_size": 2, "padding": 1, "ceil_mode": True},
            {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1},
        ),
        ({"pool_size": 3}, {"kernel_shape": [3], "strides": [3]}),
        (
            {"pool_size": 4, "strides": 2, "padding": "same"},
            {"kernel_shape": [4], "strides": [2], "auto_pad": "SAME_UPPER"},
        ),
        (
            {"pool_size": 3, "padding": (2, 0), "ceil_mode": True},
            {"kernel_shape": [3], "strides": [3], "pads": [2, 0], "ceil_mode": 1},
        ),
    ],
    ids=repr,
)
def test_pooling_matches(kind, op, sign, options, attributes):
    rank = len(attributes["kernel_shape"])
    outputs, x, _ = predicted(getattr(nk, f"{kind}Pool{rank}D")(**options), IMAGE if rank == 2 else SEQUENCE)
    assert_close(outputs, sign * run_channels_first(op, sign * x, **attributes))


@pytest.mark.parametrize("shape", [SEQUENCE, IMAGE])
@pytest.mark.parametrize(("kind", "op"), [("Max", "ReduceMax"), ("Min", "ReduceMin"), ("Avg", "ReduceMean")])
def test_global_pooling_matches(kind, op, shape):
    outputs, x, _ = predicted(getattr(nk, f"Global{kind}Pool{len(shape) - 1}D")(), shape)
    assert_close(outputs, run(op, x, np.arange(1, len(shape)), keepdims=0))


@pytest.mark.parametrize(
    ("layer", "shape", "reference"),
    [
        (nk.Dense(5), (7,), lambda x, *weights: run("Gemm", x, *weights)),
        (
            nk.BatchNorm(),
            IMAGE,
            lambda x, *weights: run_channels_first("BatchNormalization", x, *weights, epsilon=1e-3),
        ),
        (nk.LayerNorm(epsilon=0.1), SEQUENCE, lambda x, *weights: run("LayerNormalization", x, *weights, epsilon=0.1)),
        (nk.PReLU(), SEQUENCE, lambda x, alpha: run("PRelu", x, alpha)),
        (nk.PReLU(shared=True), IMAGE, lambda x, alpha: run("PRelu", x, alpha)),
        (nk.Flatten(), IMAGE, lambda x: run("Flatten", x)),
        (nk.Reshape((6, -1)), IMAGE, lambda x: run("Reshape", x, [0, 6, -1])),
        (nk.Slice(1, -2, step=2, axis=2), IMAGE, lambda x: run("Slice", x, [1], [-2], [2], [2])),
        (nk.Slice(-3), SEQUENCE, lambda x: run("Slice", x, [-3], [4], [-1])),
        (nk.ZeroPadding(((1, 2), (0, 3))), IMAGE, lambda x: run("Pad", x, [0, 1, 0, 0, 0, 2, 3, 0])),
        (nk.ZeroPadding((1, 2)), SEQUENCE, lambda x: run("Pad", x, [0, 1, 0, 0, 2, 0])),
        (nk.Dropout(0.5), (7,), lambda x: run("Dropout", x)),
        (
            nk.Residual([nk.Dense(5)], shortcut=[nk.Dense(5, use_bias=False)], activation="tanh"),
            (7,),
            lambda x, kernel, bias, other: run(
                "Tanh", run("Add", run("Gemm", x, kernel, bias), run("MatMul", x, other))
            ),
        ),
        (
            nk.Concat([[nk.Activation("relu")], [], [nk.MaxPool1D()]], axis=1),
            SEQUENCE,
            lambda x: run(
                "Concat", run("Relu", x), x, run_channels_first("MaxPool", x, kernel_shape=[2], strides=[2]), axis=1
            ),
        ),
    ],
    ids=lambda value: repr(value) if isinstance(value, nk.Layer) else "",
)
def test_other_layers_match(layer, shape, reference):
    outputs, x, weights = predicted(layer, shape)
    assert_close(outputs, reference(x, *weights))


def test_embedding_matches():
    model, ids = random_model([nk.Embedding(7, 3)], (5,)), np.random.default_rng(0).integers(7, size=(4, 5))
    assert_close(model.predict(ids), run("Gather", model.get_weights()[0], ids))
