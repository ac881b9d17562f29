"""New rows from random codes: by the decoder of a VAE, or by the generator of a GAN.

Both are recognised by what they do with random numbers when they are traced, whatever their layers are called.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netkiln.data.limits import check_fits
from netkiln.errors import OptionError, ShapeError, StateError
from netkiln.graph import Tensor
from netkiln.graph.primitives import shape_of, stored
from netkiln.graph.sizes import ROWS, Shape
from netkiln.graph.tensor import in_order
from netkiln.layers.base import Context, Layer
from netkiln.layers.context import Values
from netkiln.network.first_values import SEED
from netkiln.network.network import Network
from netkiln.network.ports import open_shape
from netkiln.network.sites import WEIGHTS, Site
from netkiln.options import Option
from netkiln.running.arrays import as_rows, finite
from netkiln.running.compiled import Compiled, Records, Traced, batch_for, batch_of, inference_batch
from netkiln.running.state import State
from netkiln.training.own_steps import TracedModel, TrainingStep

_COUNT = Option("count", "integer", optional=True, minimum=1, maximum=1_000_000)
_NORMAL, _UNIFORM = "normal_codes", "uniform_codes"


class Sampler(NamedTuple):
    kind: str  # "VAE" or "GAN"
    codes: Tensor
    made: Tensor

    @property
    def code_shape(self) -> Any:
        return self.codes.shape[1:]

    @property
    def shape(self) -> Any:
        return self.made.shape[1:]

    @property
    def is_uniform(self) -> bool:
        return self.codes.setting.array.startswith(_UNIFORM)


@dataclass
class _Drawing(Context):
    """Its random numbers are arrays, and it notes what each layer is given. One `site` is given `codes` instead."""

    draws: list[Tensor] = field(default_factory=list)
    given: list[tuple[Site, Tensor]] = field(default_factory=list)
    site: Site | None = None
    codes: Values = None

    def normal(self, like: Tensor | Shape) -> Tensor:
        return self._array(_NORMAL, like)

    def uniform(self, like: Tensor | Shape) -> Tensor:
        return self._array(_UNIFORM, like)

    def _array(self, stem: str, like: Tensor | Shape) -> Tensor:
        shape, name = like.shape if isinstance(like, Tensor) else shape_of(like), f"{stem}_{len(self.draws)}"
        is_batch = shape[:1] == (ROWS,)
        self.draws.append(batch_of(name, shape[1:], self.dtype) if is_batch else stored(name, shape, self.dtype))
        return self.draws[-1]

    def through(self, layer: Layer, x: Values) -> Values:
        if isinstance(x, Tensor):
            self.given.append((layer._built, x))
        return layer.forward(self.codes if layer._built is self.site else x, self)


def _sources(x: Tensor) -> set[Tensor]:
    """The arrays that it is computed from, beside the weights."""
    return {each for each in in_order([x]) if each.op == "stored" and each.setting.array != WEIGHTS}


def _of_vae(network: Network) -> Sampler | None:
    """It adds a loss, gives as many numbers as it takes, and passes them all through a normal draw."""
    shape, learning = network.inputs[0].shape, _Drawing(True, stored("key", (), "int32"))
    sizes: Any = [open_shape(x) for x in (shape, network.outputs[0].shape)]
    if len(network.inputs) > 1 or None in sizes[0] + sizes[1] or math.prod(sizes[0]) != math.prod(sizes[1]):
        return None
    network.trace(batch_for(network.inputs, (), learning), learning)
    for noise in (each for each in learning.draws if learning.losses and each.setting.array.startswith(_NORMAL)):
        site = next((site for site, x in learning.given if x.shape == noise.shape and noise in _sources(x)), None)
        decoding = _Drawing(site=site, codes=noise)
        made = network.trace(batch_for(network.inputs, (), decoding), decoding)[0]
        if _sources(made) == {noise} and noise.shape[1:] != shape:  # or it is only noise on the input
            return Sampler("VAE", noise, made.reshape(made.shape[0], *shape))
    return None


def _of_gan(network: Network, step: TrainingStep) -> Sampler | None:
    """Its step shows one inner model, the critic, both the real rows and rows that are made of noise alone."""
    for critic in (each._built for each in network.calls[::-1] if each._built.children):
        if None in open_shape(shape := critic.inputs[0].shape[1:]):
            continue
        context, real = _Drawing(dtype=network.dtype), batch_of("x", shape, network.dtype)
        try:
            step.losses(TracedModel(network, context), real, None, context)
        except Exception:  # the step is the user's own, and takes other data than this
            continue
        seen = [(x, _sources(x)) for site, x in context.given if site.name == critic.name and x.shape == real.shape]
        for made, sources in seen if any(real in sources for _, sources in seen) else ():
            if len(sources) == 1 and (codes := sources.pop()) in set(context.draws) and codes.shape[:1] == (ROWS,):
                return Sampler("GAN", codes, made)
    return None


def sampler_of(network: Network, step: TrainingStep | None) -> Sampler | None:
    return (_of_gan(network, step) if step else None) or _of_vae(network)


def sample(state: State, step: TrainingStep | None, count: int | None, codes: Any, seed: int | None) -> NDArray[Any]:
    network, count = state.network, _COUNT.check(count, "sample")
    if (sampler := sampler_of(network, step)) is None:
        raise StateError(
            "Only a VAE or a GAN can make samples. A VAE has a layer that calls context.normal, and adds a loss. A GAN "
            "has a training step that shows one inner model both real rows and what another makes of random numbers."
        )
    if codes is None:
        random = np.random.default_rng(None if seed is None else SEED.check(seed, "sample"))
        shape = (count or 1, *sampler.code_shape)
        check_fits(8 * shape[0] * (math.prod(shape[1:]) + math.prod(sampler.shape)), "The samples", "Ask for fewer.")
        codes = random.random(shape) if sampler.is_uniform else random.standard_normal(shape)
    elif count is not None or seed is not None:
        raise OptionError("sample takes codes, or else draws a count of them with a seed. Leave count and seed out.")
    codes = finite(np.asarray(as_rows(codes, "codes")), network.dtype, "codes")
    if codes.shape[1:] != sampler.code_shape or not len(codes):
        wanted = ", ".join(map(str, sampler.code_shape))
        raise ShapeError(f"This {sampler.kind} takes codes of shape (rows, {wanted}), not {codes.shape}.")
    compiled = Compiled.of(state, ("sample", id(type(step)), repr(step)), lambda: Traced.showing({0: sampler.made}))
    records = Records(state, compiled.traced, len(codes), {})
    arrays = {sampler.codes.setting.array: state.device.upload(codes)} | records.arrays
    for _ in compiled.calls(state, (arrays, range(0, len(codes), min(inference_batch(network, {}), len(codes))), {})):
        pass
    return records.shown()[0]
