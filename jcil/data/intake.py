"""Taking in images as users give them: any number, in any form, and perhaps not all readable."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jcil.data.examples import Examples, concatenate
from jcil.data.files.reading import read_unlabelled
from jcil.data.images.decode import AnyImage, name_of
from jcil.data.images.depth import Exposure, WhiteLevels
from jcil.data.images.view import Seen, View
from jcil.errors import UserError
from jcil.ops.cores import worker_threads

Images = np.ndarray | Iterable[AnyImage] | str | os.PathLike
_SURVEYED_PIXELS = 2**21
SKIP_ADVICE = "Mend or remove them, or leave them out with --skip-unreadable (skip_unreadable=True)."


@dataclass(frozen=True)
class Chunk:
    """Some images as they were given, and the readable ones decoded.

    Attributes:
        problems: the trouble with the others, by row.
        exposures: of the deep images that declare no white, by row.
    """

    given: Any
    decoded: Examples
    problems: dict[int, str]
    exposures: dict[int, Exposure]


class Survey(NamedTuple):
    """What decoding every image showed: the readable ones, the others' trouble by row, and the white levels."""

    readable: Examples
    problems: dict[int, str]
    levels: WhiteLevels


def checked(images: Images) -> Any:
    """An array or an iterable of images. One path stands for all the images that are there."""
    if isinstance(images, str | os.PathLike):
        return read_unlabelled([images])
    if isinstance(images, bytes | Image.Image):
        raise UserError("Give a list of images, even for one: [image].")
    if not hasattr(images, "__array__"):
        return images
    images = np.asarray(images)
    # [H, W, 3] would otherwise pass for H grey images, three pixels wide.
    is_batch = images.ndim == 4 or (images.ndim == 3 and images.shape[-1] > 4)
    if images.dtype.kind not in "OU" and (images.dtype != np.uint8 or not is_batch):
        raise UserError(
            "An array of images must be uint8 (0 to 255) of shape [N, H, W] or [N, H, W, channels], "
            f"not {images.dtype} of shape {list(images.shape)}. For one image, give [image]."
        )
    return images


def decoded_chunks(images: Images, view: View, size: int) -> Iterator[Chunk]:
    """Successive chunks of `size` images. At the end it warns of those that the white level does not suit."""
    counts, examples = Counter[str](), defaultdict[str, list[str]](list)
    for chunk in _decoded_ahead(images, view, size):
        for row, fault in ((row, each.fault) for row, each in chunk.exposures.items() if each.fault):
            counts[fault] += 1
            examples[fault] = [*examples[fault], name_of(chunk.given[row])][:3]
        yield chunk
    for kind, count in counts.items():
        logging.getLogger(__name__).warning(
            "Deep images that come out %s under this model's white level: %s, such as %s. "
            "To use another level, start a model with data.white_level (or data.float_white_level).",
            *(kind, f"{count:,}", ", ".join(examples[kind])),
        )


def survey(examples: Examples, view: View, keep_pixels: bool = False, settle: bool = False) -> Survey:
    """Decodes every image. With `settle`, they also fix the white levels that the view lacks."""
    kept, problems, exposures = [], dict[int, str](), list[Exposure]()
    size = max(_SURVEYED_PIXELS // view.size**2, 1)
    for index, chunk in enumerate(decoded_chunks(examples.images, view, size)):
        problems |= {index * size + row: problem for row, problem in chunk.problems.items()}
        exposures += chunk.exposures.values()
        kept += [chunk.decoded] if keep_pixels else []
    if settle and (levels := view.levels.settled(exposures)) != view.levels:
        return survey(examples, replace(view, levels=levels), keep_pixels)
    is_readable = np.delete(np.arange(len(examples)), list(problems))
    return Survey(concatenate(kept) if kept else examples[is_readable] if problems else examples, problems, view.levels)


def refuse_unreadable(problems: Collection[str], advice: str = SKIP_ADVICE) -> None:
    if problems:
        raise UserError("\n".join([f"Unreadable images: {len(problems):,}. {advice}", *problems]))


def for_each[T](function: Callable[[Any], T], images: np.ndarray) -> list[T]:
    """In threads, since Pillow and hashlib release the interpreter lock."""
    # Small arrays are not worth a thread, and a Pillow image may be listed twice but loaded by one thread only.
    is_small = len(images) == 1 or (images.dtype == np.uint8 and images[:1].size < 2**16)
    if is_small or any(isinstance(image, Image.Image) for image in images):
        return [function(image) for image in images]
    with ThreadPoolExecutor(max_workers=worker_threads()) as workers:
        return [result for part in cut(images, 1024) for result in workers.map(function, part)]


def cut(images: Any, size: int) -> Iterator[Any]:
    """Slices of an array, or lists from anything else."""
    if isinstance(images, np.ndarray):
        return (images[start : start + size] for start in range(0, len(images), size))
    stream = iter(images)
    return iter(lambda: list(islice(stream, size)), [])


def _decoded_ahead(images: Images, view: View, size: int) -> Iterator[Chunk]:
    """The next chunk is decoded while the caller works on this one."""
    with ThreadPoolExecutor(max_workers=1) as worker:
        pending = []
        for given in cut(checked(images), size):
            pending.append(worker.submit(decoded, given, view))
            if len(pending) > 1:
                yield pending.pop(0).result()
        yield from (chunk.result() for chunk in pending)


def decoded(given: Any, view: View) -> Chunk:
    def attempt(image: Any) -> Seen | str:
        try:
            return view(image)
        except UserError as error:
            return str(error)

    examples = Examples.of(given)
    if examples.is_decoded(view):
        return Chunk(given, replace(examples, view=view), {}, {})
    results = dict(enumerate(for_each(attempt, examples.images)))
    seen = {row: result for row, result in results.items() if isinstance(result, Seen)}
    pixels = np.array([each.pixels for each in seen.values()], np.uint8).reshape(-1, *view.shape)
    return Chunk(
        given,
        replace(Examples.of(pixels), aspects=np.array([each.aspect for each in seen.values()], np.float32), view=view),
        {row: result for row, result in results.items() if isinstance(result, str)},
        {row: each.exposure for row, each in seen.items() if each.exposure},
    )
