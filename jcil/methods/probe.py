"""The default: a frozen, pretrained network, whose features of each image are kept, and a head fitted to them all.

The head is fitted afresh after every change, to rows in an order of their own. So a mistake that is taken back
leaves the model that would have been without it.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np

from jcil.backbones.backbone import Backbone
from jcil.data.augment import cameras
from jcil.data.examples import Examples
from jcil.data.ledger import digests_of
from jcil.data.randomness import generator
from jcil.engine.feed import decode_all
from jcil.engine.phase import State, Task
from jcil.engine.progress import shown
from jcil.errors import UserError
from jcil.heads import Features, WhitenedMeans, hybrid
from jcil.memory.vectors import COPIES_MADE, Vectors
from jcil.methods.adaptation import Adaptation
from jcil.methods.base import Mistake
from jcil.methods.frozen import require_weights
from jcil.ops.rows import slices
from jcil.options import Count, Positive, later


@dataclass(frozen=True)
class Probe(Adaptation):
    """The head's classes are those that have images. `extras["columns"]` has each label's place among them.

    Attributes:
        pooled_stages: how many of the network's last stages give features.
        shrinkage: this many times the mean variance is added to the covariance in every direction. By default, cross-
            validation chooses among 1, 0.3 and 0.1, but keeps to 1 where many classes are far smaller than the rest.
        max_vectors: past this many images, the largest classes keep the features of only some.
        random_weights: whether to allow a network without `model.weights`, as an ablation.
    """

    pooled_stages: Count = 4
    shrinkage: Positive | None = later(None)
    max_vectors: Count = later(50_000)
    random_weights: bool = False

    takes_any_head, fewest_classes = True, 1

    @cached_property
    def backbone(self) -> Backbone:
        """A transformer's last patches cost time, and make the head worse: see benchmarks/probe_network.py."""
        return Backbone(self.setup.model, self.setup.data.evaluation_view.shape, taps_last_patches=False)

    def check(self, task: Task) -> None:
        super().check(task)
        require_weights(self, self.random_weights)

    def features(self, state: State, images: jax.Array) -> jax.Array:
        head = self.fitted_head or WhitenedMeans(self.pooled_stages)
        return head.features(self.backbone, self._adapted(state), state.stats["backbone"], self.normalise(images))

    def end_task(self, state: State, task: Task) -> State:
        state, examples = self.settled(state), task.examples
        digests = digests_of(examples.images) if task.digests is None else task.digests
        features, copied = self._vectors(state, examples, task.verbose), digests.argsort(kind="stable")[:COPIES_MADE]
        pixels = decode_all(examples[copied], self.setup.data.evaluation_view).images
        offsets = self._vectors(state, Examples.of(cameras.altered(pixels, digests[copied])), False) - features[copied]
        added = Vectors(digests, examples.labels, features, digests[copied], offsets, cameras.looks(pixels))
        kept = added.joined(self.kept(state) if state.vectors else None, self.max_vectors)
        is_cut = len(kept.labels) < len(digests) + len(state.vectors["labels"] if state.vectors else ())
        return self._fitted(state.updated(extras={"thinned": np.array(True)} if is_cut else {}), kept, task.num_classes)

    def take_back(self, state: State, mistake: Mistake) -> State:
        kept, label_of = self.kept(state), dict(zip(mistake.digests.tolist(), mistake.labels.tolist(), strict=True))
        is_kept = kept.labels != [label_of.get(digest, -1) for digest in kept.digests.tolist()]
        return self._fitted(state, kept.only(np.flatnonzero(is_kept & ~np.isin(kept.labels, mistake.emptied))))

    def forget(self, state: State, label: int) -> State:
        return self.take_back(state, Mistake(np.empty(0), np.empty(0), None, [label]))

    def merge(self, state: State, label: int, into: int) -> State:
        return self._fitted(state, self.kept(state).relabelled(label, into))

    def remains(self, state: State, mistake: Mistake) -> str | None:
        if state.extras.get("adapted"):
            return "What the first delivery taught the network, through --adapt, remains. Nothing else does."
        if "thinned" in state.extras:
            return "Nothing of the images remains, but the vectors that were dropped at method.max_vectors stay lost."
        return None

    def scores(self, state: State, features: jax.Array) -> jax.Array:
        scores = (self.fitted_head.scores if self.fitted_head else hybrid.scores)(state.extras["head"], features)
        return jnp.where(state.extras["columns"] >= 0, scores[:, state.extras["columns"]], -np.inf)

    @property
    def has_novelty(self) -> bool:
        return not self.fitted_head

    def scores_and_novelty(self, state: State, features: jax.Array) -> tuple[jax.Array, jax.Array | None]:
        # The compiler sees that the two share most of their work.
        novelty = hybrid.novelties(state.extras["head"], features) if self.has_novelty else None
        return self.scores(state, features), novelty

    def is_calibrated(self, state: State) -> bool:
        return super().is_calibrated(state) if self.fitted_head else hybrid.is_calibrated(state.extras["head"])

    def kept(self, state: State) -> Vectors:
        assert state.vectors
        return Vectors(**state.vectors)

    def _vectors(self, state: State, examples: Examples, verbose: bool) -> np.ndarray:
        batches = shown(self.embed(state, examples), len(examples), verbose)
        return np.vstack([batch.astype(np.float16) for batch in batches])

    def _fitted(self, state: State, kept: Vectors, num_classes: int | None = None) -> State:
        if len(kept.labels) < 2:
            raise UserError("A model needs at least two images. To be rid of one altogether, delete its folder.")
        present, labels = np.unique(kept.labels, return_inverse=True)
        columns = np.full(num_classes or len(state.extras["columns"]), -1, np.int32)
        columns[present] = range(len(present))
        if self.fitted_head:
            batches = (kept.features[rows].astype(np.float32) for rows in slices(len(labels)))
            head = self.fitted_head.update(
                None, Features(batches, labels, 0, len(present), partial(generator, self.setup.seed))
            )
        else:
            head = hybrid.Hybrid(self.shrinkage).fit(kept.features, labels, kept.spread)
        return state.updated(extras={"head": head, "columns": columns}).replace(vectors=kept.to_tree())
