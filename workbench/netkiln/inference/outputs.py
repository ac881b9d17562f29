"""Runs a network forwards over many rows, a chunk at a time."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from netkiln.graph.sizes import Shape, Size, symbols
from netkiln.layers.context import Context, Values, entries, shaped_like
from netkiln.layers.spans import TOKENS
from netkiln.network.network import Network
from netkiln.network.ports import length_array
from netkiln.running.compiled import CHUNK_BYTES, Compiled, Records, Traced, batch_for, inference_batch
from netkiln.running.inputs import Arrays, Inputs, tokens_needed
from netkiln.running.state import State


def prediction(
    network: Network, layer: str | None, padded: Sequence[Size], make: Callable[[], Context] = Context
) -> Traced:
    """Shows each output of the network, or of one layer, under its position."""
    context = make()
    outputs = network.trace(batch_for(network.inputs, padded, context), context)
    return Traced.showing(dict(enumerate(outputs if layer is None else entries(context.outputs[layer]))))


def compiled_for(state: State, given: Inputs, key: Hashable, trace: Callable[[Sequence[Size]], Traced]) -> Compiled:
    """`trace` gets the axes that are padded."""
    given.check_against(state.network)
    padded = given.padded_axes(state.network)
    return Compiled.of(state, (key, padded), lambda: trace(padded))


def _groups(network: Network, given: Inputs, traced: Traced, size: int) -> Iterator[tuple[Any, dict[str, int]]]:
    """The rows of each chunk, with its own sizes. Texts go by their length, so that none pays for a longer one."""
    chunks = [range(start, min(start + size, len(given))) for start in range(0, max(len(given), 1), size)]
    shows_tokens = any(str(TOKENS) in symbols(*each.shape) for each in traced.records.values())
    if shows_tokens or not len(given) or not any(each.spans for each in network.inputs):
        yield from ((rows, {}) for rows in chunks)
        return
    for rows in chunks:
        needs: Any = tokens_needed(network.inputs, given.taken(rows).named(network))
        yield from ((rows.start + np.flatnonzero(needs == each), {str(TOKENS): int(each)}) for each in np.unique(needs))


def shown_for(
    state: State, compiled: Compiled, given: Inputs, batch: int, more: Callable[[Inputs], Arrays] = lambda _: {}
) -> dict[Any, Any]:
    """An array for each thing that the program shows; or a list of them, for sequences of unequal length.

    `more` gives any other arrays that the program reads, for some of the rows.
    """
    network, traced, sizes = state.network, compiled.traced, given.sizes(state.network)
    size = max(CHUNK_BYTES // (4 * given.row_numbers * batch), 1) * batch
    chunks, groups = [], list(_groups(network, given, traced, size))
    for rows, own in groups:
        sizes |= own
        records = Records(state, traced, len(rows), sizes)
        if len(rows):
            loaded = (taken := given.taken(rows)).checked(network, rows, lasts=False) | more(taken)
            arrays = {name: state.device.upload(each) for name, each in loaded.items()}
            for _ in compiled.calls(
                state, (arrays | records.arrays, range(0, len(rows), min(batch, len(rows))), sizes)
            ):
                pass
        chunks.append(records.shown())
    found: dict[Any, Any] = {}
    for name, result in traced.results.items():
        found[name] = chunks[0][name] if len(chunks) == 1 else np.concatenate([each[name] for each in chunks])
        if groups[0][1]:
            found[name] = found[name][np.argsort(np.concatenate([rows for rows, _ in groups]))]
        if padded := given.padded_axes(network):
            found[name] = without_padding(
                found[name], traced.records[result.records[0]].shape, padded, given.named(network)
            )
    return found


def without_padding(values: Any, shape: Shape, padded: Sequence[Size], arrays: Mapping[str, Any]) -> Any:
    """The rows as a list, each cut to its own lengths among the `arrays`, if an axis of their `shape` is padded."""
    if not set(shape[1:]) & set(padded):
        return values
    ends = [arrays[length_array(dim)] if dim in set(padded) else [None] * len(values) for dim in shape[1:]]
    return [row[tuple(map(slice, counts))] for row, *counts in zip(values, *ends, strict=True)]


def predict(state: State, given: Inputs, batch: int | None, layer: str | None = None) -> Values:
    """Several outputs of a model come as a dict, and those of a layer as that layer gives them."""
    network = state.network
    compiled = compiled_for(state, given, ("predict", layer), lambda padded: prediction(network, layer, padded))
    found = [*shown_for(state, compiled, given, batch or inference_batch(network, given.sizes(network))).values()]
    if layer is not None:
        return shaped_like(network.site(layer).outputs, found)
    return found[0] if len(found) == 1 else {port.name: x for port, x in zip(network.outputs, found, strict=True)}
