"""Each library's way to train a workload with Adam in float32.

A contender returns `epoch(x, y, shuffle)`, which trains for one epoch and gives its mean loss. netkiln and Keras go
through their public `fit`. The hand-written loops are spared the shuffling and the metrics that `fit` pays for.
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "workbench"))  # so that a bare checkout will do
os.environ["KERAS_BACKEND"] = "jax"


def netkiln_fit(workload, device):
    import netkiln as nk

    model = nk.Sequential(workload.layers(nk), input_shape=workload.input_shape, device=device, seed=0)
    model.set_weights(workload.weights())
    return lambda x, y, shuffle: model.fit(x, y, batch_size=workload.batch, shuffle=shuffle, progress=False)["loss"][0]


def keras_fit(workload, device):
    import keras

    model = keras.Sequential([keras.Input(workload.input_shape), *workload.layers(keras.layers)])
    model.set_weights(workload.weights())
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy")
    return lambda x, y, shuffle: model.fit(x, y, batch_size=workload.batch, shuffle=shuffle, verbose=0).history["loss"][
        0
    ]


def _batches(convert, size):
    """Cuts data into batches on the library's device, once."""
    kept = {}

    def batches(x, y):
        if len(x) not in kept:
            kept[len(x)] = [convert(x[i : i + size], y[i : i + size]) for i in range(0, len(x), size)]
        return kept[len(x)]

    return batches


def pytorch_loop(workload, device):
    import torch
    import torch.nn.functional as F

    device = device if device.startswith("cuda") else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    turned = {4: (3, 2, 0, 1), 2: (1, 0), 1: (0,)}
    weights = [torch.tensor(each.transpose(turned[each.ndim]).copy(), device=device) for each in workload.weights()]
    weights = [
        (w.contiguous(memory_format=torch.channels_last) if w.ndim == 4 else w).requires_grad_() for w in weights
    ]
    optimizer = torch.optim.Adam(weights, eps=1e-7, fused=True)
    batches = _batches(
        lambda x, y: (torch.tensor(x, device=device), torch.tensor(y, device=device).long()), workload.batch
    )

    def logits(x):
        for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            if kernel.ndim == 4:
                x = F.max_pool2d(F.conv2d(x.permute(0, 3, 1, 2), kernel, bias).relu_(), 2).permute(0, 2, 3, 1)
            else:
                x = F.linear(x.flatten(1), kernel, bias).relu_()
        return F.linear(x.flatten(1), *weights[-2:])

    def epoch(x, y, shuffle):
        losses = []
        for inputs, labels in batches(x, y):
            optimizer.zero_grad()
            loss = F.cross_entropy(logits(inputs), labels)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        return float(torch.stack(losses).mean())

    return epoch


def jax_step(workload, device):
    import jax
    import jax.numpy as jnp

    def loss_of(weights, x, labels):
        for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            if kernel.ndim == 4:
                x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
                x = jax.lax.reduce_window(
                    jax.nn.relu(x + bias), -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"
                )
            else:
                x = jax.nn.relu(x.reshape(len(x), -1) @ kernel + bias)
        logits = x.reshape(len(x), -1) @ weights[-2] + weights[-1]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    def update(state, x, labels):
        weights, means, squares, count, total = state
        loss, slopes = jax.value_and_grad(loss_of)(weights, x, labels)
        means = [m + (g - m) * 0.1 for m, g in zip(means, slopes, strict=True)]
        squares = [v + (g * g - v) * 0.001 for v, g in zip(squares, slopes, strict=True)]
        size = 1e-3 * jnp.sqrt(1 - 0.999 ** (count + 1)) / (1 - 0.9 ** (count + 1))
        weights = [w - size * m / (jnp.sqrt(v) + 1e-7) for w, m, v in zip(weights, means, squares, strict=True)]
        return weights, means, squares, count + 1, total + loss

    step = jax.jit(update, donate_argnums=0)
    first = workload.weights()
    state = (*([jnp.array(w * keep) for w in first] for keep in (1, 0, 0)), jnp.float32(0))
    batches = _batches(lambda x, y: (jnp.array(x), jnp.array(y)), workload.batch)

    def epoch(x, y, shuffle):
        nonlocal state
        running = (*state, jnp.float32(0))
        for inputs, labels in batches(x, y):
            running = step(running, inputs, labels)
        state = running[:-1]
        return float(running[-1]) / len(batches(x, y))

    return epoch


CONTENDERS = {"netkiln": netkiln_fit, "PyTorch": pytorch_loop, "Keras": keras_fit, "jax.jit": jax_step}
