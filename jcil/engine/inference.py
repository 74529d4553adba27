"""Running a network over any number of images, a batch at a time."""

import functools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import jax
import numpy as np

from jcil.data.examples import Examples
from jcil.data.images.view import View
from jcil.engine import devices
from jcil.engine.feed import PADDING, batches_of, decoded_shares
from jcil.ops.cores import cores

Function = Callable[[Any, jax.Array], Any]
_MOST_STREAMS = 8


def batch_size(view: View) -> int:
    """One size for all inputs, so that each function compiles once. A CPU likes what fits in its cache."""
    pixels, most = (2**16, 256) if jax.default_backend() == "cpu" else (2**23, 1024)
    return devices.padded(int(np.clip(pixels // view.size**2, 4, most)))


def fitted(size: int, rows: int) -> int:
    """The batch for so many rows in all. Padding a lone one costs a CPU more than compiling for it once."""
    return devices.padded(1 if rows == 1 and jax.default_backend() == "cpu" else size)


def chunk_size(view: View) -> int:
    """Whole batches, to decode at a time."""
    return batch_size(view) * 2 ** int(math.log2(max(min(2**21 // view.size**2, 4096) // batch_size(view), 1)))


def map_images(
    function: Function, weights: Any, examples: Examples, view: View, is_mixed: bool = False
) -> Iterator[np.ndarray]:
    """`function(weights, images)` for successive batches of the examples' uint8 pixels."""
    batches = batches_of(np.arange(len(examples)), fitted(batch_size(view), len(examples)))
    shares = (share.images for share in decoded_shares(examples, view, batches))
    return _map(_compiled(function, is_mixed), weights, zip(shares, (batches != PADDING).sum(axis=1), strict=True))


def map_rows(function: Function, weights: Any, chunks: Iterable[np.ndarray], size: int) -> Iterator[Any]:
    """`function(weights, chunk)` for chunks of at most `size` rows that every host holds."""
    padded = ((np.pad(chunk, [(0, size - len(chunk)), (0, 0)]), len(chunk)) for chunk in chunks)
    return _map(_compiled(function), weights, ((devices.host_share(chunk), count) for chunk, count in padded))


def _map(function: Function, weights: Any, shares: Iterable[tuple[np.ndarray, int]]) -> Iterator[Any]:
    if not all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(weights)):
        weights = devices.replicate(weights)

    def run(share: np.ndarray, count: int) -> tuple[Any, int]:
        return function(weights, devices.shard(share)), count

    for outputs, count in _ahead(run, iter(shares)):
        yield jax.tree.map(lambda output, count=count: np.asarray(output)[:count], outputs)


def _ahead(run: Callable[..., Any], batches: Iterator[tuple]) -> Iterator[Any]:
    """The device works on later batches while the caller takes one.

    A CPU runs several at once, since one leaves cores idle between its operations. With several devices, all must
    get the batches in the same order.
    """
    yield from (run(*batch) for batch in islice(batches, 1))  # It may compile, which once is enough.
    pending = deque[Any]()
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        for batch in batches:
            pending.append(run(*batch))
            if len(pending) > 1:
                yield pending.popleft()
        yield from pending
        return
    with ThreadPoolExecutor(streams := min(cores(), _MOST_STREAMS)) as workers:
        for batch in batches:
            pending.append(workers.submit(run, *batch))
            if len(pending) > 2 * streams:
                yield pending.popleft().result()
        yield from (each.result() for each in pending)


@functools.lru_cache(maxsize=16)
def _compiled(function: Function, is_mixed: bool = False) -> Function:
    return jax.jit(function, out_shardings=devices.replicated(), compiler_options=devices.compiler_options(is_mixed))
