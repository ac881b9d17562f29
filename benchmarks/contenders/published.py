"""Four published networks in plain PyTorch, from their own checkpoints, and ready to predict.

BatchNorm and layer scales are folded into the weights, DINOv2's positions are resized once, and attention is fused.
Each takes what netkiln's base takes: pictures (rows, 224, 224, 3) from 0 to 1, or token ids that are padded with 0.
"""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch.nn import functional


def attention(x, weight, bias, heads, real):
    """From one product for the queries, keys and values. `real` is None, or (rows, steps) with false for padding."""
    parts = functional.linear(x, weight, bias).unflatten(2, (3, heads, -1)).unbind(2)
    mask = None if real is None else real[:, None, None]
    mixed = functional.scaled_dot_product_attention(*(each.transpose(1, 2) for each in parts), mask)
    return mixed.transpose(1, 2).flatten(2)


class _Published(torch.nn.Module):
    def __init__(self, name, attention=attention):
        super().__init__()
        self.attention, self.tensors = attention, load_file(hf_hub_download(name, "model.safetensors"))
        self.mean, self.std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        self.prepare()
        for key, each in self.tensors.items():
            self.tensors[key] = each.clone(memory_format=torch.channels_last if each.ndim == 4 else None)

    def pair(self, key):
        return self.tensors[f"{key}.weight"], self.tensors[f"{key}.bias"]

    def put(self, key, weight, bias):
        self.tensors |= {f"{key}.weight": weight, f"{key}.bias": bias}

    def standardized(self, pictures):
        return (pictures.permute(0, 3, 1, 2) - self.mean) / self.std

    def fold(self, key, norm):
        gamma, beta = self.pair(norm)
        factor = gamma / (self.tensors[f"{norm}.running_var"] + 1e-5).sqrt()
        weight = self.tensors[f"{key}.weight"] * factor[:, None, None, None]
        self.put(key, weight, beta - self.tensors[f"{norm}.running_mean"] * factor)

    def conv(self, x, key, stride=1):
        weight, bias = self.pair(key)
        groups = len(bias) if weight.shape[1] == 1 else 1
        return functional.conv2d(x, weight, bias, stride, weight.shape[2] // 2, groups=groups)

    def join_heads(self, key):
        pairs = (self.pair(f"{key}.{each}") for each in ("query", "key", "value"))
        self.put(key, *map(torch.cat, zip(*pairs, strict=True)))

    def linear(self, x, key):
        return functional.linear(x, *self.pair(key))

    def normalized(self, x, key, epsilon):
        return functional.layer_norm(x, (384,), *self.pair(key), epsilon)


class ResNet18(_Published):
    BLOCKS = tuple(f"layer{stage}.{index}" for stage in (1, 2, 3, 4) for index in (0, 1))
    STRIDED = BLOCKS[2::2]

    def prepare(self):
        self.fold("conv1", "bn1")
        for block in self.BLOCKS:
            for i in (1, 2):
                self.fold(f"{block}.conv{i}", f"{block}.bn{i}")
        for block in self.STRIDED:
            self.fold(f"{block}.downsample.0", f"{block}.downsample.1")

    def forward(self, x):
        x = functional.max_pool2d(self.conv(self.standardized(x), "conv1", 2).relu_(), 3, 2, 1)
        for block in self.BLOCKS:
            stride = 2 if block in self.STRIDED else 1
            path = self.conv(self.conv(x, f"{block}.conv1", stride).relu_(), f"{block}.conv2")
            x = path.add_(self.conv(x, f"{block}.downsample.0", 2) if stride > 1 else x).relu_()
        return functional.adaptive_avg_pool2d(x, 1).flatten(1)


class MobileNetV3(_Published):
    BLOCKS = tuple((stage, index) for stage, count in enumerate((1, 2, 3, 2, 3)) for index in range(count))

    def prepare(self):
        self.fold("conv_stem", "bn1")
        self.fold("blocks.5.0.conv", "blocks.5.0.bn1")
        for stage, index in self.BLOCKS:
            for i, name in enumerate(("pw", "dw", "pwl") if stage else ("dw", "pw"), 1):
                self.fold(f"blocks.{stage}.{index}.conv_{name}", f"blocks.{stage}.{index}.bn{i}")

    def forward(self, x):
        x = functional.hardswish(self.conv(self.standardized(x), "conv_stem", 2), inplace=True)
        for stage, index in self.BLOCKS:
            block, activation = f"blocks.{stage}.{index}", functional.hardswish if stage > 1 else functional.relu
            y = activation(self.conv(x, f"{block}.conv_pw"), inplace=True) if stage else x
            y = activation(self.conv(y, f"{block}.conv_dw", 1 if index or stage == 3 else 2), inplace=True)
            if stage != 1:
                gate = self.conv(functional.adaptive_avg_pool2d(y, 1), f"{block}.se.conv_reduce").relu_()
                y = y.mul_(functional.hardsigmoid(self.conv(gate, f"{block}.se.conv_expand")))
            y = self.conv(y, f"{block}.conv_pwl" if stage else f"{block}.conv_pw")
            x = y.add_(x) if index else y
        x = functional.adaptive_avg_pool2d(functional.hardswish(self.conv(x, "blocks.5.0.conv"), inplace=True), 1)
        return functional.hardswish(self.conv(x, "conv_head")).flatten(1)


class DINOv2(_Published):
    BLOCKS = tuple(f"encoder.layer.{i}" for i in range(12))

    def prepare(self):
        table = self.tensors["embeddings.position_embeddings"]
        grid = functional.interpolate(table[:, 1:].mT.unflatten(2, (37, 37)), (16, 16), mode="bicubic")
        self.positions, self.token = (
            grid.flatten(2).mT.contiguous(),
            self.tensors["embeddings.cls_token"] + table[:, :1],
        )
        for block in self.BLOCKS:
            self.join_heads(f"{block}.attention.attention")
            for i, key in enumerate((f"{block}.attention.output.dense", f"{block}.mlp.fc2"), 1):
                (weight, bias), scale = self.pair(key), self.tensors[f"{block}.layer_scale{i}.lambda1"]
                self.put(key, weight * scale[:, None], bias * scale)

    def forward(self, x):
        x = functional.conv2d(self.standardized(x), *self.pair("embeddings.patch_embeddings.projection"), 14)
        x = torch.cat([self.token.expand(len(x), -1, -1), x.flatten(2).transpose(1, 2) + self.positions], 1)
        for block in self.BLOCKS:
            given = self.normalized(x, f"{block}.norm1", 1e-6)
            mixed = self.attention(given, *self.pair(f"{block}.attention.attention"), 6, None)
            x = self.linear(mixed, f"{block}.attention.output.dense").add_(x)
            hidden = functional.gelu(self.linear(self.normalized(x, f"{block}.norm2", 1e-6), f"{block}.mlp.fc1"))
            x = self.linear(hidden, f"{block}.mlp.fc2").add_(x)
        return self.normalized(x[:, 0], "layernorm", 1e-6)


class MiniLM(_Published):
    BLOCKS = tuple(f"encoder.layer.{i}" for i in range(6))

    def prepare(self):
        kinds = self.tensors["embeddings.token_type_embeddings.weight"]
        self.positions = self.tensors["embeddings.position_embeddings.weight"] + kinds[0]
        for block in self.BLOCKS:
            self.join_heads(f"{block}.attention.self")

    def forward(self, ids):
        real, x = ids != 0, functional.embedding(ids, self.tensors["embeddings.word_embeddings.weight"])
        x = self.normalized(x + self.positions[: ids.shape[1]], "embeddings.LayerNorm", 1e-12)
        for block in self.BLOCKS:
            mixed = self.attention(x, *self.pair(f"{block}.attention.self"), 12, real)
            x = self.linear(mixed, f"{block}.attention.output.dense").add_(x)
            x = self.normalized(x, f"{block}.attention.output.LayerNorm", 1e-12)
            hidden = functional.gelu(self.linear(x, f"{block}.intermediate.dense"))
            x = self.normalized(
                self.linear(hidden, f"{block}.output.dense").add_(x), f"{block}.output.LayerNorm", 1e-12
            )
        return functional.normalize((x * real[..., None]).sum(1))  # as the mean would be


def network(workload, **options):
    return {each.__name__: each for each in _Published.__subclasses__()}[workload.family](workload.name, **options)
