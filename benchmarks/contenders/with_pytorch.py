"""PyTorch with fused Adam and channels last, and on a GPU with cuDNN in plain float32."""

import torch
from torch import nn

from contenders import batches_on_device, cut
from workloads import FLATTEN, MEAN, POOL, Block, Cell, Conv, Dense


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


def _modules(layer, weights):
    match layer:
        case Dense(units, activation):
            kernel = next(weights)
            return [_filled(nn.Linear(len(kernel), units), kernel.T, next(weights)), *_activation(activation)]
        case Conv(filters, size, stride, padding, norm, activation):
            kernel = next(weights).permute(3, 2, 0, 1)
            convolution = nn.Conv2d(kernel.shape[1], filters, size, stride, padding, bias=not norm)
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
        MEAN: lambda x: x.mean((2, 3)),
        FLATTEN: lambda x: x.permute(0, 2, 3, 1).flatten(1),
    }
    return [_Apply(plain[layer])]


def _stack(layers, weights):
    return nn.Sequential(*(each for layer in layers for each in _modules(layer, weights)))


def _network(workload, weights, device):
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    device = device if device.startswith("cuda") else "cpu"
    return _stack(workload.layers, map(torch.tensor, weights)).to(device, memory_format=torch.channels_last), device


def loop(workload, weights, device, prepare=lambda function: function):
    network, device = _network(workload, weights, device)
    optimizer = torch.optim.Adam([each for each in network.parameters() if each.requires_grad], eps=1e-7, fused=True)
    loss_of = prepare(lambda x, labels: nn.functional.cross_entropy(network(x), labels))

    def convert(x, y):
        inputs = torch.from_numpy(x).to(device)
        inputs = inputs.permute(0, 3, 1, 2) if x.ndim == 4 else inputs
        return cut(inputs, torch.from_numpy(y).to(device).long(), workload.batch)

    batches = batches_on_device(convert)

    def epoch(x, y, shuffle):
        losses = []
        for inputs, labels in batches(x, y):
            optimizer.zero_grad()
            loss = loss_of(inputs, labels)
            loss.backward()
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
