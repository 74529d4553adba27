"""`Learner`: class names and a state; learn, predict, save and load."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import msgspec
import numpy as np
from flax import serialization
from ml_collections import ConfigDict, FrozenConfigDict

from jcil import __version__
from jcil.config import (
    ConfigLike,
    build_method,
    completed,
    continued_config,
    learner_config,
    load_config,
    pinned,
    saved_config,
)
from jcil.data import delivery, intake
from jcil.data.delivery import Labels
from jcil.data.examples import Examples, concatenate
from jcil.data.files.listing import ReadingOptions
from jcil.data.intake import Images
from jcil.data.ledger import ABSENT, Ledger, digests_of
from jcil.data.options import describe_levels, level_settings
from jcil.deploy import export
from jcil.engine import devices, paths
from jcil.engine.feed import Feed
from jcil.engine.kept_features import KeptFeatures
from jcil.engine.loop import Monitor, PhaseRun
from jcil.engine.phase import State, Task
from jcil.engine.progress import Progress
from jcil.errors import UserError
from jcil.evaluation.assessment import assess
from jcil.inspection.advice import advised
from jcil.memory.vectors import Vectors
from jcil.methods.base import Mistake
from jcil.methods.probe import Probe
from jcil.model import Answer, Model
from jcil.options import flatten
from jcil.store import formats, model_folder, storage
from jcil.store.catalogue import Catalogue, Label

_log = logging.getLogger(__name__)


class Learner:
    """An image classifier that learns new classes without losing the old ones.

    Args:
        config: a ConfigDict, nested dictionaries, a config file or a shipped config's name. The default is a
            frozen DINOv2, which keeps each image's features. Dictionaries without a method or backbone change that.
        verbose: whether to show the progress of training on standard error.
    """

    def __init__(self, config: ConfigLike | None = None, *, verbose: bool = True) -> None:
        self.configure(completed(learner_config(config)))
        self.verbose = verbose
        self.state, self.catalogue, self.ledger = State(), Catalogue(), Ledger()
        self._model: Model | None = None
        self._model_of: State | None = None
        self._evaluated = KeptFeatures()
        self._forgotten = np.empty(0, np.uint64)
        self._last_seen: dict[str, model_folder.Version | None] = {}
        devices.prepare_process()

    def __getstate__(self) -> dict[str, Any]:
        """For pickling, as scikit-learn does between processes, without what lies on a device."""
        return vars(self) | {"method": replace(self.method), "_model": None, "_evaluated": KeptFeatures()}

    def configure(self, config: ConfigDict) -> None:
        # Frozen: an edit would not reach the method, yet be saved as if it had.
        self.config, self.method = FrozenConfigDict(config), build_method(config)

    @property
    def classes(self) -> list[Label]:
        """The classes learned, in order of arrival."""
        return list(self.catalogue.labels)

    def learn(
        self,
        images: Images,
        labels: Labels = None,
        *,
        domain: int = 0,
        skip_unreadable: bool = False,
        relabel: bool = False,
        adapt: bool = False,
        **reading: Any,
    ) -> delivery.Delivery:
        """Learns one task, from the images not learned before. If that fails, the learner stays as it was.

        Args:
            images: uint8 arrays, PIL images, paths or files' bytes, of any sizes; or else one path of a folder, a
                table or an archive.
            labels: a name or an integer for each image, unless the data has its own. 7 and "7" are the same class.
            domain: tells tasks apart that show the same classes under other conditions.
            skip_unreadable: leave unreadable images out, rather than refuse them all.
            relabel: move images that were learned under another class, rather than leave them out.
            adapt: in the first task of `probe`, try adapting the network to these images.
            **reading: the command's `exact_names`, `class_level`, `path_column`, `label_column` and `split_column`.
        """
        data, options = self.method.setup.data, ReadingOptions(**reading)
        if adapt and (self.catalogue.tasks or not isinstance(self.method, Probe)):
            raise UserError("Only the first delivery of a probe model can adapt the network. Leave --adapt out.")
        given, names = delivery.labelled(images, labels, self.classes, options, for_testing=False)
        report, examples, digests, rows, levels = delivery.receive(
            given, names, self.catalogue, self.ledger, data, skip_unreadable, options.exact_names, relabel
        )
        for remark in report.remarks():
            _log.warning("%s", remark)
        if len(self.classes) + len(report.new_classes) < self.method.fewest_classes:
            raise UserError("The first task has images of fewer than two classes. Give at least two to tell apart.")
        if not len(examples):
            return report
        before = self.state
        with self._all_or_nothing():
            if not self.catalogue.tasks:
                self.configure(pinned(load_config(self.config, {"method.adapt": True} if adapt else {})))
            if levels != data.levels:
                self.configure(load_config(self.config, level_settings(levels)))
                self._evaluated = KeptFeatures()
                _log.warning("%s", describe_levels(levels))
            examples = replace(examples, domains=np.full(len(examples), domain, np.int32))
            self.learn_examples(examples, report.new_classes, Monitor(), [], digests)
            if report.relabelled:
                self._take_back_images(examples, digests)
            self.ledger = self.ledger.extended(digests, examples.labels, self.catalogue.tasks - 1)
            if self.model.has_novelty and self.state.vectors:
                kept = Vectors(**self.state.vectors)
                report = advised(
                    report, self.model, kept, before, digests, lambda at: delivery.describe(given, rows[at])
                )
        for line in report.advice:
            _log.warning("%s", line)
        return report

    def learn_examples(
        self,
        examples: Examples,
        new_classes: Sequence[Label],
        monitor: Monitor,
        progress: list[Progress],
        digests: np.ndarray | None = None,
    ) -> int:
        """Learns a task whose labels are positions in the catalogue followed by `new_classes`.

        It returns the number of parameters that were trained.

        `progress` gains an entry for each phase. If it has some already, the task is resumed: `state` must
        then be the one that `monitor` was given at that point.
        """
        method, setup, num_old = self.method, self.method.setup, len(self.catalogue.slots)
        task = Task(self.catalogue.tasks, examples, num_old, num_old + len(new_classes), self.verbose, digests)
        devices.prepare_process()
        method.check(task)
        self._model = None  # Training needs the room.
        state = self.state if progress else method.begin_task(self.state, task)
        phases = method.training(state, task)
        trained = paths.select(state.params, [path for phase in phases for path in phase.trains])
        if phases:
            pool = concatenate([examples, state.memory])
            feed = Feed(pool, len(examples), setup.data.training_view, setup.data.memory_budget)
            progress.extend(Progress() for _ in phases[len(progress) :])
            for phase, done in zip(phases, progress, strict=True):
                state = PhaseRun(phase, task.index, setup.seed, done, monitor, self.verbose).train(state, feed)
            del feed
            monitor.task_trained(state)
        self.state = method.end_task(state, task)
        self.enter_task(examples, new_classes)
        return sum(leaf.size for leaf in jax.tree.leaves(trained))

    def enter_task(self, examples: Examples, new_classes: Sequence[Label]) -> None:
        """Notes a task in the catalogue, once the state has learned it."""
        counts = np.bincount(examples.labels, minlength=len(self.catalogue.slots) + len(new_classes))
        self.catalogue = self.catalogue.after_task(new_classes, counts)

    def rename(self, name: Label, new_name: Label) -> None:
        """Gives a class another name."""
        self.catalogue = self.catalogue.renamed(name, new_name)

    def remove(self, name: Label) -> None:
        """The class is never predicted again, and whatever is kept of it is dropped."""
        label = self.catalogue.label(name)
        counts = [slot.images * (each == label) for each, slot in enumerate(self.catalogue.slots)]
        self._take_back(np.flatnonzero(self.ledger.labels == label), None, counts)

    def merge(self, name: Label, into: Label) -> None:
        """Gives the images of one class to another."""
        label, other = self.catalogue.label(name), self.catalogue.label(into)
        if label == other:
            raise UserError(f"{name} and {into} are the same class. Give two.")
        counts = np.zeros(len(self.catalogue.slots), int)
        counts[[label, other]] = np.array([1, -1]) * self.catalogue.slots[label].images
        catalogue = self.catalogue.without(counts, self.method.fewest_classes)
        self.state, self.catalogue = self.method.merge(self.state, label, other), catalogue
        self.ledger = self.ledger.relabelled(label, other)

    def forget(self, images: Images | None = None, *, task: int | None = None) -> int:
        """Takes back these images, or those of a task in `history`, and returns how many it had learned.

        They must be the very files or arrays that were learned. The next `save` keeps no version that has them.
        """
        self._require_learning()
        if (images is None) == (task is None):
            raise UserError("Give either the images to forget, or else a task.")
        if images is not None:
            examples = Examples.of(intake.checked(images))
            digests = digests_of(examples.images)
            if not digests.all():
                intake.refuse_unreadable(
                    intake.survey(examples[digests == 0], self.method.setup.data.evaluation_view).problems.values(),
                    "Check the paths.",
                )
            count = self._take_back_images(examples, digests)
        else:
            if task not in range(self.catalogue.tasks):
                raise UserError(f"There is no task {task}. The last in jcil history is {self.catalogue.tasks - 1}.")
            if not (self.ledger.tasks == task).any() and (self.ledger.tasks == ABSENT).any():
                raise UserError("This model did not record that task's images. Give jcil forget their files.")
            digests = self.ledger.digests[self.ledger.tasks == task]
            count = self._take_back(np.flatnonzero(self.ledger.tasks == task), None)
        self._forgotten = np.append(self._forgotten, digests)
        return count

    def history(self) -> list[dict[Label, int]]:
        """For each task, the images of it that the model still has, by class."""
        tasks: list[dict[Label, int]] = [{} for _ in range(self.catalogue.tasks)]
        for (task, label), count in sorted(Counter(zip(self.ledger.tasks, self.ledger.labels, strict=True)).items()):
            if task != ABSENT and (name := self.catalogue.slots[label].name) is not None:
                tasks[task][name] = count
        return tasks

    @property
    def model(self) -> Model:
        """The classifier as it stands. Later learning does not change it."""
        self._require_learning()
        if not (self._model and self._model_of is self.state and self._model.catalogue is self.catalogue):
            self._model, self._model_of = Model(self.method, self.state.for_device(), self.catalogue), self.state
        return self._model

    def predict(self, images: Images) -> np.ndarray:
        """The likeliest of `classes` for each image."""
        return self.model.predict(images)

    def predict_proba(self, images: Images) -> np.ndarray:
        """[images, classes] probabilities, in the order of `classes`."""
        return self.model.predict_proba(images)

    def novelty(self, images: Images) -> np.ndarray:
        """For each image, from 0 to 1: the share of known images that look less strange."""
        return self.model.novelty(images)

    def predict_each(self, images: Images) -> Iterator[tuple[Any, Answer]]:
        """Each image with its probabilities, or with the reason why it is unreadable. Memory stays constant."""
        return self.model.predict_each(images)

    def embed(self, images: Images) -> np.ndarray:
        """[images, D] features: what the classifier sees of each image."""
        return self.model.embed(images)

    def evaluate(
        self, images: Images, labels: Labels = None, *, skip_unreadable: bool = False, **reading: Any
    ) -> dict[str, Any]:
        """The scores on labelled images, as in a run's results. Classes not learned are counted, not scored."""
        options = ReadingOptions(**reading)
        examples, names = delivery.labelled(images, labels, self.classes, options, for_testing=True)
        spelling = self.catalogue.spell(names, options.exact_names)
        names = [spelling[name] for name in names]
        answers = partial(self.model.predict_reusing, kept=self._evaluated)
        scores = assess(answers, examples.images, names, self.catalogue, self.ledger, skip_unreadable)
        sizes = {"parameters": self.parameters, "stored_bytes": self.stored_bytes}
        return {"views": self.method.setup.model.views, **scores, **sizes}

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.state.params))

    @property
    def stored_bytes(self) -> int:
        """The size of all that is carried to the next task: weights, statistics, momentum and images."""
        return sum(leaf.nbytes for leaf in jax.tree.leaves(self.state.to_tree()))

    def export(self, path: str | os.PathLike, format: str = "stablehlo", *, int8: bool = False) -> float:
        """Writes a folder that runs without jcil. Returns how far its probabilities were from this model's.

        Args:
            format: "stablehlo" or "onnx".
            int8: store the network's weights as bytes, in ONNX.
        """
        return export.write(path, self.model, format, int8)

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Writes a self-contained folder, which keeps its version before for `jcil undo`.

        A model there that this learner did not load or save is refused, unless `overwrite` is true.
        """
        self._require_learning()
        tree = self.state.to_tree()
        trees: dict[model_folder.Part, Any] = {
            "network": {name: tree.pop(name) for name in ("params", "stats")},
            "memory": {name: tree.pop(name) for name in ("memory", "vectors") if name in tree},
            "state": {**tree, "ledger": vars(self.ledger)},
        }
        parts = {part: serialization.msgpack_serialize(content) for part, content in trees.items()}
        version = model_folder.Version(
            formats.MODEL,
            __version__,
            self.catalogue,
            kept_images=len(self.state.memory or ()),
            calibrated=self.method.is_calibrated(self.state),
            parameters=self.parameters,
            stored_bytes=self.stored_bytes,
            files={part: storage.checksum(content) for part, content in parts.items()},
            config=model_folder.without_paths(msgspec.json.decode(msgspec.json.encode(self.config.to_dict()))),
            kept_vectors=len(self.state.vectors["labels"]) if self.state.vectors else 0,
            adapted=bool(self.state.extras.get("adapted")),
        )

        def has_forgotten_images(earlier: model_folder.Version) -> bool:
            gone = np.setdiff1d(self._forgotten, self.ledger.digests)
            return bool(len(gone) and np.isin(gone, model_folder.learned_digests(path, earlier)).any())

        model_folder.write(path, version, parts, self._last_seen, overwrite, has_forgotten_images)

    @classmethod
    def load(
        cls, path: str | os.PathLike, *, overrides: Mapping[str, Any] | None = None, verbose: bool = True
    ) -> "Learner":
        """Opens a folder that `save` wrote, such as a run's `model/`, to predict or to learn more.

        `overrides` may change the settings that act only on later tasks, such as `train.epochs`.
        """
        version = model_folder.read_manifest(path).current
        learner = cls(continued_config(saved_config(version.config, version.format), overrides or {}), verbose=verbose)
        tree = model_folder.read_arrays(path, version, type(learner.method))
        learner.ledger, learner.catalogue = Ledger(**tree.pop("ledger")), version.catalogue
        learner.state, learner._last_seen = State.from_tree(tree), {storage.place(path): version}
        return learner

    @classmethod
    def open(
        cls, path: str | os.PathLike, config: ConfigLike | None = None, overrides: Mapping[str, Any] | None = None
    ) -> "Learner":
        """The model in that folder, or else a new learner for it. Saving there fails if another writer got in first."""
        if model_folder.has_model(path):
            return cls.load(path, overrides=overrides if config is None else flatten(learner_config(config, overrides)))
        model_folder.require_vacant(path)
        learner = cls(learner_config(config, overrides))
        learner._last_seen = {storage.place(path): None}
        return learner

    def _take_back_images(self, examples: Examples, digests: np.ndarray) -> int:
        _, rows, given = np.intersect1d(self.ledger.digests, digests, return_indices=True)
        return self._take_back(rows, replace(examples[given], labels=self.ledger.labels[rows]))

    def _take_back(self, rows: np.ndarray, images: Examples | None, counts: Iterable[int] | None = None) -> int:
        """Of those rows of the ledger. `counts` are the images that each slot loses, if the ledger may lack some."""
        if counts is None and not len(rows):
            return 0
        taken = self.ledger.only(rows)
        counts = np.bincount(taken.labels, minlength=len(self.catalogue.slots)) if counts is None else counts
        catalogue = self.catalogue.without(counts, self.method.fewest_classes)
        emptied = sorted({*self.catalogue.labels.values()} - {*catalogue.labels.values()})
        mistake = Mistake(taken.digests, taken.labels, images, emptied)
        remains = self.method.remains(self.state, mistake)
        self.state, self.catalogue = self.method.take_back(self.state, mistake), catalogue
        self.ledger = self.ledger.only(np.delete(np.arange(len(self.ledger.digests)), rows))
        if remains:
            _log.warning("%s", remains)
        return len(rows)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = self.config, self.method, self.state, self.catalogue, self.ledger
        try:
            yield
        except BaseException:
            self.config, self.method, self.state, self.catalogue, self.ledger = before
            raise

    def _require_learning(self) -> None:
        if not self.catalogue.tasks:
            raise UserError("This learner knows no classes yet. Call learn first.")
