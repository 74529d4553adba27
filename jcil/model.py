"""`Model`: what predicts. It never changes, and holds neither a memory of images nor an optimiser."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jcil.config import build_method, saved_config
from jcil.data import intake
from jcil.data.examples import Examples
from jcil.data.images.resize import resize
from jcil.data.images.view import View
from jcil.data.intake import Images
from jcil.engine import devices, inference
from jcil.engine.kept_features import KeptFeatures
from jcil.engine.phase import State
from jcil.errors import UserError
from jcil.methods import Method
from jcil.store import model_folder
from jcil.store.catalogue import Catalogue, Label

# An image's features or probabilities, or the reason why it is unreadable.
Answer = np.ndarray | str
# A large head takes as long for a few rows as for so many: the time goes into reading it.
_FEWEST_SCORED = 64
# The name in a traced program of the part that lies between the pixels and the features.
NETWORK = "jcil_network"


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A classifier as it stands. Get one from `Model.load` or `Learner.model`.

    Wherever it takes images, they are uint8 arrays, PIL images, paths or files' bytes, of any sizes; or else one
    path of an image, a folder, a table or an archive.
    """

    method: Method
    state: State
    catalogue: Catalogue

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Model":
        """Opens a model's folder, without reading the images that it keeps."""
        return cls.of_version(path, model_folder.read_manifest(path).current)

    @classmethod
    def of_version(cls, path: str | os.PathLike, version: model_folder.Version) -> "Model":
        method = build_method(saved_config(version.config, version.format))
        tree = model_folder.read_arrays(path, version, type(method), ("network", "state"))
        devices.prepare_process()
        return cls(method, State(tree["params"], tree["stats"], tree["extras"]), version.catalogue)

    @property
    def classes(self) -> list[Label]:
        """In the order of the probabilities, which is that of their arrival."""
        return list(self.catalogue.labels)

    @property
    def view(self) -> View:
        """How it brings an image to the pixels that its network sees."""
        return self.method.setup.data.evaluation_view

    def apply(self, images: jax.Array) -> jax.Array:
        """[B, classes] probabilities of uint8 [B, H, W, 3] images of any size. It is a pure JAX function."""
        return self.apply_all(images)["probabilities"]

    def apply_all(self, images: jax.Array) -> dict[str, jax.Array]:
        """As `apply`, by name, with the novelty too if the model has one."""
        weights, pixels = jax.tree.map(jnp.asarray, self.state), resize(images, self.view)
        with jax.named_scope(NETWORK):
            features = self.method.viewed_features(weights, pixels)
        logits, novelty = self.method.scores_and_novelty(weights, features)
        probabilities = {"probabilities": jax.nn.softmax(logits[:, self._labels])}
        return probabilities if novelty is None else {**probabilities, "novelty": novelty}

    def predict(self, images: Images) -> np.ndarray:
        """The likeliest of `classes` for each image."""
        kinds = {type(label) for label in self.classes}
        classes = np.array(self.classes, dtype=None if len(kinds) == 1 else object)
        best = [self.probabilities_of(features).argmax(axis=1) for features in self._embed(images)]
        return classes[np.concatenate([np.empty(0, int), *best])]

    def predict_proba(self, images: Images) -> np.ndarray:
        """[images, classes] probabilities, in the order of `classes`."""
        return np.vstack(
            [np.empty((0, len(self.classes)), np.float32), *map(self.probabilities_of, self._embed(images))]
        )

    def predict_each(self, images: Images) -> Iterator[tuple[Any, Answer]]:
        """Each image with its probabilities, or with the reason why it is unreadable. Memory stays constant."""
        for chunk in self._chunks(images):
            yield from zip(chunk.given, _on_readable(self.probabilities_of, self._embedded(chunk)), strict=True)

    def novelty(self, images: Images) -> np.ndarray:
        """For each image, from 0 to 1: the share of known images that look less strange."""
        self.require_novelty()
        return np.concatenate([np.empty(0, np.float32), *map(self.novelty_of, self._embed(images))])

    def judge_each(self, images: Images) -> Iterator[tuple[Any, Answer, float]]:
        """As `predict_each`, with each image's novelty too. That is NaN where there is none."""
        for chunk in self._chunks(images):
            judged = _on_readable(lambda features: zip(*self.judge(features), strict=True), self._embedded(chunk))
            for image, answer in zip(chunk.given, judged, strict=True):
                yield (image, answer, np.nan) if isinstance(answer, str) else (image, answer[0], float(answer[1]))

    def embed_each(self, images: Images) -> Iterator[tuple[Any, Answer]]:
        """Each image with its features, or with the reason why it is unreadable."""
        for chunk in self._chunks(images):
            yield from zip(chunk.given, self._embedded(chunk), strict=True)

    @property
    def has_novelty(self) -> bool:
        return self.method.has_novelty

    def require_novelty(self) -> None:
        if not self.has_novelty:
            raise UserError("This model cannot tell how novel an image is. Make one with the default config.")

    def judge(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the novelty, which may be NaN, of at least one row of features."""
        size = inference.fitted(max(inference.batch_size(self.view), _FEWEST_SCORED), len(features))
        batches = [*inference.map_rows(self.method.scores_and_novelty, self._placed, intake.cut(features, size), size)]
        logits = np.vstack([scores[:, self._labels] for scores, _ in batches])
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        novelty = np.hstack([each for _, each in batches]) if self.has_novelty else np.full(len(features), np.nan)
        return odds / odds.sum(axis=1, keepdims=True), novelty

    def probabilities_of(self, features: np.ndarray) -> np.ndarray:
        return self.judge(features)[0]

    def novelty_of(self, features: np.ndarray) -> np.ndarray:
        return self.judge(features)[1]

    def embed(self, images: Images) -> np.ndarray:
        """[images, D] features: what the classifier sees of each image."""
        if chunks := [*self._embed(images)]:
            return np.vstack(chunks)
        return self.embed(np.zeros((1, *self.view.shape), np.uint8))[:0]

    def in_float32(self) -> "Model":
        setup = self.method.setup
        exact = replace(setup, model=replace(setup.model, precision="float32"))
        return replace(self, method=replace(self.method, setup=exact))

    def features(self, examples: Examples) -> Iterator[np.ndarray]:
        """The features of each batch of examples."""
        return self.method.embed(self._placed, examples)

    def logits(self, features: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """[batch, classes] scores for each batch that `features` gave."""
        scores = inference.map_rows(self.method.scores, self._placed, features, inference.batch_size(self.view))
        return (batch[:, self._labels] for batch in scores)

    def predict_reusing(self, images: np.ndarray, digests: list[int], kept: KeptFeatures) -> Iterator[Answer]:
        """As `predict_each`, but the network runs only on images whose features are not kept yet."""
        kept.follow(self.state)
        known = [kept.get(digest) for digest in digests]
        chunks = self._chunks(images[[not batches for batches in known]])
        fresh = (answer for chunk in chunks for answer in self._embedded(chunk))

        def embedded(digest: int, batches: list[np.ndarray] | None) -> Answer:
            if not batches:
                if isinstance(answer := next(fresh), str):
                    return answer
                batches = [*kept.keeping(digest, [answer.copy()])]  # A row alone, without its padded batch.
            return batches[0]

        for answers in intake.cut(map(embedded, digests, known), inference.chunk_size(self.view)):
            yield from _on_readable(self.probabilities_of, answers)
        next(fresh, None)  # The decoder has its say once it has ended.

    @cached_property
    def _placed(self) -> State:
        """The state is copied to the device once, not for each prediction."""
        return devices.replicate(self.method.for_inference(self.state))

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.array([*self.catalogue.labels.values()])

    def _embed(self, images: Images) -> Iterator[np.ndarray]:
        """The features of each chunk of images, all of which must be readable."""
        for chunk in self._chunks(images):
            for problem in chunk.problems.values():
                raise UserError(problem)
            yield np.vstack([*self.features(chunk.decoded)])

    def _chunks(self, images: Images) -> Iterator[intake.Chunk]:
        return intake.decoded_chunks(images, self.view, inference.chunk_size(self.view))

    def _embedded(self, chunk: intake.Chunk) -> list[Answer]:
        features = (row for batch in self.features(chunk.decoded) for row in batch)
        return [chunk.problems.get(row) or next(features) for row in range(len(chunk.given))]


def _on_readable(function: Callable[[np.ndarray], Iterable], embedded: list[Answer]) -> list[Any]:
    """With each image's features replaced by its row of `function`'s result. The reasons stay in their places."""
    features = [answer for answer in embedded if not isinstance(answer, str)]
    results = iter(function(np.array(features)) if features else ())
    return [answer if isinstance(answer, str) else next(results) for answer in embedded]
