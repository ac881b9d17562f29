"""Each library's way to train a workload with Adam in float32.

A contender returns `epoch(x, y, shuffle)`, which trains for one epoch and gives its mean loss. netkiln and Keras go
through their public `fit`. The hand-written loops are spared the shuffling and the metrics that `fit` pays for.
"""

import os
import sys
from pathlib import Path

import numpy as np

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


def _pytorch_cell(workload, device):
    import torch

    kernel, recurrent, bias = (torch.tensor(each) for each in workload.weights()[:3])
    cell, n = getattr(torch.nn, workload.cell)(len(kernel), len(recurrent), batch_first=True), len(recurrent)
    biases = list(bias) if workload.cell == "GRU" else [bias, torch.zeros_like(bias)]
    order = torch.arange(kernel.shape[1]).reshape(-1, n)[[1, 0, 2] if workload.cell == "GRU" else [0, 1, 2, 3]].ravel()
    for parameter, value in zip(cell.parameters(), [kernel.T, recurrent.T, *biases], strict=True):
        parameter.data = value[order].clone()
    cell.bias_hh_l0.requires_grad = workload.cell == "GRU"  # Keras's LSTM has one bias
    return cell.to(device)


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
    cell = _pytorch_cell(workload, device) if workload.cell else None
    weights = [*(w for w in cell.parameters() if w.requires_grad), *weights[-2:]] if cell else weights
    optimizer = torch.optim.Adam(weights, eps=1e-7, fused=True)
    batches = _batches(
        lambda x, y: (torch.tensor(x, device=device), torch.tensor(y, device=device).long()), workload.batch
    )

    def logits(x):
        if cell:
            return F.linear(cell(x)[0][:, -1], *weights[-2:])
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


def _jax_cell(kind, kernel, recurrent, bias, x):
    import jax
    import jax.numpy as jnp

    def lstm(state, given):
        i, f, g, o = jnp.split(given + state[0] @ recurrent, 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

    def gru(state, given):
        (z, r, g), (hz, hr, hg) = jnp.split(given, 3, -1), jnp.split(state[0] @ recurrent + bias[1], 3, -1)
        z = jax.nn.sigmoid(z + hz)
        return (z * state[0] + (1 - z) * jnp.tanh(g + jax.nn.sigmoid(r + hr) * hg),), None

    step, first_bias, parts = (lstm, bias, 2) if kind == "LSTM" else (gru, bias[0], 1)
    zeros = (jnp.zeros((len(x), len(recurrent))),) * parts
    return jax.lax.scan(step, zeros, x.swapaxes(0, 1) @ kernel + first_bias)[0][0]


def _jax_adam(weights, means, squares, count, slopes):
    import jax.numpy as jnp

    means = [m + (g - m) * 0.1 for m, g in zip(means, slopes, strict=True)]
    squares = [v + (g * g - v) * 0.001 for v, g in zip(squares, slopes, strict=True)]
    size = 1e-3 * jnp.sqrt(1 - 0.999 ** (count + 1)) / (1 - 0.9 ** (count + 1))
    weights = [w - size * m / (jnp.sqrt(v) + 1e-7) for w, m, v in zip(weights, means, squares, strict=True)]
    return weights, means, squares, count + 1


def jax_step(workload, device):
    import jax
    import jax.numpy as jnp

    def loss_of(weights, x, labels):
        if workload.cell:
            x = _jax_cell(workload.cell, *weights[:3], x)
        for kernel, bias in () if workload.cell else zip(weights[:-2:2], weights[1:-2:2], strict=True):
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
        loss, slopes = jax.value_and_grad(loss_of)(state[0], x, labels)
        return *_jax_adam(*state[:-1], slopes), state[-1] + loss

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


def netkiln_stream(workload, device):
    import netkiln as nk

    model = nk.Sequential(workload.layers(nk), input_shape=(None, *workload.input_shape), device=device, seed=0)
    model.set_weights(workload.weights())
    stream = model.stream(method="rtrl")
    return lambda x, y, shuffle: float(-np.log(stream.run(x, y)[np.arange(len(y)), y]).mean())


def jax_rtrl(workload, device):
    """One compiled scan over the whole stream, with the LSTM's Jacobians in closed form."""
    import jax
    import jax.numpy as jnp

    kernel, recurrent, bias, *head = workload.weights()
    n, inputs = len(recurrent), len(kernel)

    def one(carried, given):
        (learning, h, c, of_h, of_c), (x, label) = carried, given  # influences are (units, inputs of the cell, gates)
        joined, u = learning[0][0], jnp.concatenate([x, h, jnp.ones(1)])
        z = jnp.split(u @ joined, 4)
        (i, f, o), g = (jax.nn.sigmoid(z[k]) for k in (0, 1, 3)), jnp.tanh(z[2])
        new_c = f * c + i * g
        shown, own = jnp.tanh(new_c), jnp.eye(n)[:, None]
        to_c = jnp.stack([g * i * (1 - i), c * f * (1 - f), i * (1 - g * g), 0 * o])
        to_h = (to_c * (o * (1 - shown**2))).at[3].set(shown * o * (1 - o))
        from_h = joined[inputs:-1].reshape(n, 4, n)
        across = jnp.concatenate([(from_h * each).sum(1).T for each in (to_h, to_c)])
        moved = (across @ of_h.reshape(n, -1)).reshape(2, *of_h.shape)
        direct = [u[:, None] * (own * each).reshape(n, 1, -1) for each in (to_h, to_c)]
        of_h = moved[0] + (f * o * (1 - shown**2))[:, None, None] * of_c + direct[0]
        of_c = moved[1] + f[:, None, None] * of_c + direct[1]
        loss, (q, *slopes) = jax.value_and_grad(lambda h, w, b: -jax.nn.log_softmax(h @ w + b)[label], (0, 1, 2))(
            o * shown, *learning[0][1:]
        )
        return (_jax_adam(*learning, [jnp.tensordot(q, of_h, 1), *slopes]), o * shown, new_c, of_h, of_c), loss

    first = [np.vstack([kernel, recurrent, bias]), *head]
    learning = (*([jnp.array(w * keep) for w in first] for keep in (1, 0, 0)), jnp.float32(0))
    carried = (learning, *(jnp.zeros(n) for _ in range(2)), *(jnp.zeros((n, *first[0].shape)) for _ in range(2)))
    run = jax.jit(lambda carried, x, y: jax.lax.scan(one, carried, (x, y)), donate_argnums=0)

    def epoch(x, y, shuffle):
        nonlocal carried
        carried, losses = run(carried, x, y)
        return float(losses.mean())

    return epoch


CONTENDERS = {"netkiln": netkiln_fit, "PyTorch": pytorch_loop, "Keras": keras_fit, "jax.jit": jax_step}
ONLINE = {"netkiln": netkiln_stream, "jax.jit": jax_rtrl}


def contenders_for(workload):
    return ONLINE if workload.cell and len(workload.input_shape) == 1 else CONTENDERS
