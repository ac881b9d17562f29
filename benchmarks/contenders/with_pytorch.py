"""PyTorch with fused Adam and channels last, and on a GPU with cuDNN in plain float32.

An embedding has a dense gradient, because SparseAdam is another optimizer: it lets no moment of an unused row decay.
"""

import itertools

import torch
from torch import nn

from contenders import batches_on_device, cut, published
from workloads import (
    FLATTEN,
    MEAN,
    MEAN_OF_STEPS,
    OVERLAPPING_POOL,
    POOL,
    Block,
    Cell,
    Conv,
    Dense,
    Embedding,
    Transformer,
)


class _Apply(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def _filled(module, *values):
    for parameter, value in zip(module.parameters(), values, strict=True):
        parameter.data = value.contiguous()
    return module


def _activation(name):
    return {"relu": [nn.ReLU(inplace=True)], "tanh": [nn.Tanh()]}.get(name, [])  # the loss includes the softmax


def _cell(kind, kernel, recurrent, bias):
    units = len(recurrent)
    gates = [1, 0, 2] if kind == "GRU" else [0, 1, 2, 3]
    order = torch.arange(kernel.shape[1]).reshape(-1, units)[gates].ravel()
    biases = list(bias) if kind == "GRU" else [bias, torch.zeros_like(bias)]
    cell = getattr(nn, kind)(len(kernel), units, batch_first=True)
    _filled(cell, *(each[order] for each in (kernel.T, recurrent.T, *biases)))
    cell.bias_hh_l0.requires_grad = kind == "GRU"  # Keras's LSTM has one bias
    return cell


def _linear(kernel, bias):
    kernel = kernel.reshape(-1, bias.numel())
    return _filled(nn.Linear(*kernel.shape), kernel.T, bias.ravel())


class _Transformer(nn.Module):
    """With one product for the queries, keys and values, and fused attention."""

    def __init__(self, heads, weights):
        super().__init__()
        kernels, biases = zip(*((next(weights), next(weights)) for _ in range(3)), strict=True)
        self.heads, width = heads, len(kernels[0])
        self.project = _linear(torch.stack(kernels, 1), torch.stack(biases))
        self.join = _linear(next(weights), next(weights))
        self.norm = _filled(nn.LayerNorm(width), next(weights), next(weights))
        hidden, output = (_linear(next(weights), next(weights)) for _ in range(2))
        self.dense = nn.Sequential(
            _filled(nn.LayerNorm(width), next(weights), next(weights)), hidden, nn.GELU(), output
        )

    def forward(self, x):
        parts = self.project(self.norm(x)).unflatten(2, (3, self.heads, -1)).unbind(2)
        mixed = nn.functional.scaled_dot_product_attention(*(each.transpose(1, 2) for each in parts))
        x = x + self.join(mixed.transpose(1, 2).flatten(2))
        return x + self.dense(x)


def _modules(layer, weights):
    match layer:
        case Dense(_, activation):
            return [_linear(next(weights), next(weights)), *_activation(activation)]
        case Embedding(_, _, positions):
            tables = [nn.Embedding.from_pretrained(next(weights), freeze=False) for _ in range(1 + positions)]
            return [_Apply(lambda x, words, places: words(x) + places.weight, *tables)] if positions else tables
        case Transformer(heads):
            return [_Transformer(heads, weights)]
        case Conv(filters, size, stride, padding, norm, activation, groups):
            kernel = next(weights).permute(3, 2, 0, 1)
            convolution = nn.Conv2d(kernel.shape[1] * groups, filters, size, stride, padding, 1, groups, bias=not norm)
            if not norm:
                return [_filled(convolution, kernel, next(weights)), *_activation(activation)]
            gamma, beta, _, _ = (next(weights) for _ in range(4))
            normalising = _filled(nn.BatchNorm2d(filters, eps=1e-3), gamma, beta)
            return [_filled(convolution, kernel), normalising, *_activation(activation)]
        case Cell(kind, _, sequences):
            cell = _cell(kind, *(next(weights) for _ in range(3)))
            return [_Apply(lambda x, cell: cell(x)[0] if sequences else cell(x)[0][:, -1], cell)]
        case Block(path, shortcut):
            paths = _stack(path, weights), _stack(shortcut, weights)
            return [_Apply(lambda x, main, beside: (main(x) + beside(x)).relu_(), *paths)]
    plain = {
        POOL: lambda x: nn.functional.max_pool2d(x, 2),
        OVERLAPPING_POOL: lambda x: nn.functional.max_pool2d(x, 3, 2, 1),
        MEAN_OF_STEPS: lambda x: x.mean(1),
        MEAN: lambda x: x.mean((2, 3)),
        FLATTEN: lambda x: x.permute(0, 2, 3, 1).flatten(1),
    }
    return [_Apply(plain[layer])]


def _stack(layers, weights):
    match layers:
        case Embedding(positions=False), second, *rest if second == MEAN_OF_STEPS:
            return nn.Sequential(nn.EmbeddingBag.from_pretrained(next(weights), freeze=False), *_stack(rest, weights))
    return nn.Sequential(*(each for layer in layers for each in _modules(layer, weights)))


def _network(workload, weights, device):
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    device = device if device.startswith("cuda") else "cpu"
    return _stack(workload.layers, map(torch.tensor, weights)).to(device, memory_format=torch.channels_last), device


def loop(workload, weights, device, prepare=lambda function: function):
    network, device = _network(workload, weights, device)
    optimizer = torch.optim.Adam([each for each in network.parameters() if each.requires_grad], fused=True)
    loss_of = prepare(lambda x, labels: nn.functional.cross_entropy(network(x), labels))

    def convert(x, y):
        inputs = torch.from_numpy(x).to(device)
        inputs = inputs.permute(0, 3, 1, 2) if x.ndim == 4 else inputs
        return cut(inputs, torch.from_numpy(y).to(device).long(), workload.batch)

    batches, counts = batches_on_device(convert), itertools.count(1)

    def epoch(x, y, shuffle):
        losses = []
        for inputs, labels in batches(x, y):
            optimizer.zero_grad()
            loss = loss_of(inputs, labels)
            loss.backward()
            # The others add epsilon before Adam's correction for its start, which matters where gradients are small.
            optimizer.param_groups[0]["eps"] = 1e-7 / (1 - 0.999 ** next(counts)) ** 0.5
            optimizer.step()
            losses.append(loss.detach())
        return float(torch.stack(losses).mean())

    return epoch


def compiled_loop(workload, weights, device):
    return loop(workload, weights, device, torch.compile)


def predict(workload, weights, device):
    network, device = _network(workload, weights, device)
    network.eval()

    def probabilities(x):
        with torch.inference_mode():
            return network(torch.from_numpy(x).to(device)).softmax(1).cpu().numpy()

    return probabilities


def features(workload, weights, device):
    network = published.network(workload)
    return torch.inference_mode()(lambda x: network(torch.from_numpy(x)).numpy())


def rtrl(workload, weights, device):
    """A step at a time, with the LSTM's Jacobians in closed form."""
    _, device = _network(workload, weights, device)
    kernel, recurrent, bias, *head = (torch.tensor(each, device=device) for each in weights)
    n, joined = len(recurrent), torch.vstack([kernel, recurrent, bias])
    optimizer = torch.optim.Adam([joined, *head], eps=1e-7, fused=True)
    own, one = torch.eye(n, device=device)[:, None], torch.ones(1, device=device)
    h, c = torch.zeros(2, n, device=device)
    influence = torch.zeros(2, n, *joined.shape, device=device)  # on h and on c

    def step(x, target):
        nonlocal h, c, influence
        u = torch.cat([x, h, one])
        z = (u @ joined).view(4, n)
        (i, f, _, o), g = z.sigmoid(), z[2].tanh()
        new_c = f * c + i * g
        shown = new_c.tanh()
        through = o * (1 - shown**2)
        to_c = torch.stack([g * i * (1 - i), c * f * (1 - f), i * (1 - g * g), 0 * o])
        to_h = to_c * through
        to_h[3] = shown * o * (1 - o)
        to_state = torch.stack([to_h, to_c])
        across = torch.einsum("agn,sgn->sna", joined[len(kernel) : -1].view(n, 4, n), to_state)
        new = (across.reshape(2 * n, n) @ influence[0].view(n, -1)).view(influence.shape)
        new.addcmul_(torch.stack([f * through, f])[..., None, None], influence[1])
        influence = new.addcmul_(u[:, None], (own * to_state[:, None]).reshape(2, n, 1, -1))
        h, c = o * shown, new_c
        logs = (h @ head[0] + head[1]).log_softmax(0)
        slope = logs.exp() - target
        joined.grad = ((head[0] @ slope) @ influence[0].view(n, -1)).view(joined.shape)
        head[0].grad, head[1].grad = h[:, None] * slope, slope
        optimizer.step()
        return -logs @ target

    def convert(x, y):
        return list(zip(torch.from_numpy(x).to(device), torch.eye(workload.classes)[y].to(device), strict=True))

    steps = batches_on_device(convert)
    return lambda x, y, shuffle: float(torch.stack([step(*each) for each in steps(x, y)]).mean())
