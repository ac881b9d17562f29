"""Hand-written JAX: a compiled step, a compiled epoch, and RTRL. BatchNorm is spared its moving averages."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from contenders import batches_on_device, cut
from workloads import FLATTEN, OVERLAPPING_POOL, POOL, Block, Cell, Conv, Dense, Embedding, Transformer

_ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh, "linear": lambda x: x, "softmax": jax.nn.log_softmax}


def _cell(layer, kernel, recurrent, bias, x):
    def lstm(state, given):
        i, f, g, o = jnp.split(given + state[0] @ recurrent, 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return shown(jax.nn.sigmoid(o) * jnp.tanh(c), c)

    def gru(state, given):
        (z, r, g), (hz, hr, hg) = jnp.split(given, 3, -1), jnp.split(state[0] @ recurrent + bias[1], 3, -1)
        z = jax.nn.sigmoid(z + hz)
        return shown(z * state[0] + (1 - z) * jnp.tanh(g + jax.nn.sigmoid(r + hr) * hg))

    def shown(*state):
        return state, state[0] if layer.sequences else None

    step, first_bias, parts = (lstm, bias, 2) if layer.kind == "LSTM" else (gru, bias[0], 1)
    zeros = (jnp.zeros((len(x), len(recurrent))),) * parts
    last, outputs = jax.lax.scan(step, zeros, x.swapaxes(0, 1) @ kernel + first_bias)
    return outputs.swapaxes(0, 1) if layer.sequences else last[0]


def _transformer(heads, x, weights):
    query, key, value, join, first, hidden, output, second = ((next(weights), next(weights)) for _ in range(8))

    def normalized(x, gamma, beta):
        return jax.nn.standardize(x, epsilon=1e-5) * gamma + beta

    def linear(x, kernel, bias):
        return x @ kernel.reshape(-1, bias.size) + bias.ravel()

    shape, x = x.shape, x.reshape(-1, x.shape[-1])
    given = normalized(x, *first)
    q, k, v = (linear(given, *each).reshape(*shape[:2], heads, -1).swapaxes(1, 2) for each in (query, key, value))
    mixed = jax.nn.softmax(q * q.shape[-1] ** -0.5 @ k.mT) @ v
    x = x + linear(mixed.swapaxes(1, 2).reshape(x.shape), *join)
    return (x + linear(jax.nn.gelu(linear(normalized(x, *second), *hidden), approximate=False), *output)).reshape(shape)


def _convolved(layer, x, kernel):
    strides, margins = (layer.stride,) * 2, [(layer.padding,) * 2] * 2
    if layer.groups == 1:
        return jax.lax.conv_general_dilated(x, kernel, strides, margins, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    # On a processor, this sum of shifted images trains several times as fast as XLA's depthwise convolution.
    x = jnp.pad(x, [(0, 0), *margins, (0, 0)])
    height, width = (side - layer.size + 1 for side in x.shape[1:3])
    return sum(
        jax.lax.slice(x, (0, i, j, 0), (len(x), i + height, j + width, x.shape[3]), (1, *strides, 1)) * kernel[i, j, 0]
        for i, j in np.ndindex(layer.size, layer.size)
    )


def _through(layers, x, weights):
    for layer in layers:
        match layer:
            case Dense(_, activation):
                x = _ACTIVATIONS[activation](x @ next(weights) + next(weights))
            case Embedding(_, _, positions):
                x = next(weights)[x] + (next(weights) if positions else 0)
            case Transformer(heads):
                x = _transformer(heads, x, weights)
            case Conv(norm=norm, activation=activation):
                x = _convolved(layer, x, next(weights))
                if norm:
                    gamma, beta, _, _ = (next(weights) for _ in range(4))
                    x = (x - x.mean((0, 1, 2))) * (gamma * jax.lax.rsqrt(x.var((0, 1, 2)) + 1e-3)) + beta
                x = _ACTIVATIONS[activation](x if norm else x + next(weights))
            case Cell():
                x = _cell(layer, *(next(weights) for _ in range(3)), x)
            case Block(path, shortcut):
                x = jax.nn.relu(_through(path, x, weights) + _through(shortcut, x, weights))
            case _ if layer == POOL:
                x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
            case _ if layer == OVERLAPPING_POOL:
                margins = (0, 0), (1, 1), (1, 1), (0, 0)
                x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), margins)
            case _:
                x = x.reshape(len(x), -1) if layer == FLATTEN else x.mean(range(1, x.ndim - 1))
    return x


def _learning(weights):
    """The weights, Adam's two moments, and its count."""
    return *([jnp.array(each * keep) for each in weights] for keep in (1, 0, 0)), jnp.float32(0)


def _adam(weights, means, squares, count, slopes):
    means = [m + (g - m) * 0.1 for m, g in zip(means, slopes, strict=True)]
    squares = [v + (g * g - v) * 0.001 for v, g in zip(squares, slopes, strict=True)]
    size = 1e-3 * jnp.sqrt(1 - 0.999 ** (count + 1)) / (1 - 0.9 ** (count + 1))
    weights = [w - size * m / (jnp.sqrt(v) + 1e-7) for w, m, v in zip(weights, means, squares, strict=True)]
    return weights, means, squares, count + 1


def _trainer(workload, weights, convert, run):
    """`run(update)` makes the function that takes the state, with its summed loss, through an epoch's batches."""

    def loss_of(weights, x, labels):
        return -jnp.take_along_axis(_through(workload.layers, x, iter(weights)), labels[:, None], 1).mean()

    def update(state, batch):
        loss, slopes = jax.value_and_grad(loss_of)(state[0], *batch)
        return *_adam(*state[:-1], slopes), state[-1] + loss

    learning, batches, through_all = _learning(weights), batches_on_device(convert), run(update)

    def epoch(x, y, shuffle):
        nonlocal learning
        *learning, loss = through_all((*learning, jnp.float32(0)), batches(x, y))
        return float(loss) * workload.batch / len(x)

    return epoch


def steps(workload, weights, device):
    def run(update):
        step = jax.jit(update, donate_argnums=0)
        return lambda state, batches: functools.reduce(step, batches, state)

    return _trainer(workload, weights, lambda x, y: jax.device_put(cut(x, y, workload.batch)), run)


def scanned(workload, weights, device):
    def convert(*arrays):
        return [jnp.array(each.reshape(-1, workload.batch, *each.shape[1:])) for each in arrays]

    def run(update):
        def through_all(state, batches):
            return jax.lax.scan(lambda state, batch: (update(state, batch), None), state, batches)[0]

        return jax.jit(through_all, donate_argnums=0)

    return _trainer(workload, weights, convert, run)


def rtrl(workload, weights, device):
    """One compiled scan over the whole stream, with the LSTM's Jacobians in closed form."""
    kernel, recurrent, bias, *head = weights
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
        return (_adam(*learning, [jnp.tensordot(q, of_h, 1), *slopes]), o * shown, new_c, of_h, of_c), loss

    first = [np.vstack([kernel, recurrent, bias]), *head]
    learning = _learning(first)
    carried = (learning, *(jnp.zeros(n) for _ in range(2)), *(jnp.zeros((n, *first[0].shape)) for _ in range(2)))
    run = jax.jit(lambda carried, x, y: jax.lax.scan(one, carried, (x, y)), donate_argnums=0)

    def epoch(x, y, shuffle):
        nonlocal carried
        carried, losses = run(carried, x, y)
        return float(losses.mean())

    return epoch
