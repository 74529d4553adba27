"""`Learner`: class names and a state; learn, predict, save and load."""

import os
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np
from ml_collections import FrozenConfigDict
from PIL import Image

from jcil import model_folder
from jcil.config import ConfigLike, build_method, load_config
from jcil.data.examples import Examples, concatenate
from jcil.engine import devices, inference
from jcil.engine.feed import Feed
from jcil.engine.loop import Monitor, PhaseRun
from jcil.engine.phase import State
from jcil.engine.progress import Progress
from jcil.errors import UserError
from jcil.methods.base import Task
from jcil.model_folder import Label, LearnedTask

Images = np.ndarray | Iterable[np.ndarray | Image.Image | str | os.PathLike]


class Learner:
    """An image classifier that learns new classes without losing the old ones.

    Args:
        config: a ConfigDict, nested dictionaries, a config file or a shipped config's name.
        verbose: whether to show the progress of training on standard error.
    """

    def __init__(self, config: ConfigLike | None = None, *, verbose: bool = True) -> None:
        # Frozen: an edit would not reach the method, yet be saved as if it had.
        self.config = FrozenConfigDict(load_config("fact_digits" if config is None else config))
        self.method = build_method(self.config)
        self.verbose = verbose
        self.state = State()
        self.tasks: list[LearnedTask] = []
        self._placed: tuple[State, State] | None = None
        devices.use_compilation_cache()

    @property
    def classes(self) -> list[Label]:
        """The classes learned, in order of arrival."""
        return [label for task in self.tasks for label in task.new_classes]

    def learn(self, images: Images, labels: Iterable[Label], *, domain: int = 0) -> None:
        """Learns one task. If that fails or is interrupted, the learner stays as it was.

        Args:
            images: uint8 arrays, PIL images or paths, of any sizes.
            labels: a name or an integer for each image. 7 and "7" are the same class.
            domain: tells tasks apart that show the same classes under other conditions.
        """
        examples, given = _examples(images), _labels(labels)
        if not len(examples) or len(examples) != len(given):
            raise UserError(f"Got {len(examples)} images and {len(given)} labels. Give one label for each image.")
        classes = {str(label): label for label in self.classes}
        for label in given:
            classes.setdefault(str(label), label)
        if len(classes) < 2:
            raise UserError(f"The first task has only the class {given[0]}. Give at least two to tell apart.")
        positions = {name: position for position, name in enumerate(classes)}
        examples = Examples.of(examples.images, [positions[str(label)] for label in given], domain)
        self.learn_examples(examples, list(classes.values())[len(self.classes) :], Monitor(), [])

    def learn_examples(
        self, examples: Examples, new_classes: Sequence[Label], monitor: Monitor, progress: list[Progress]
    ) -> None:
        """Learns a task whose labels are positions in `classes` followed by `new_classes`.

        `progress` gains an entry for each phase. If it has some already, the task is resumed: `state` must
        then be the one that `monitor` was given at that point.
        """
        method, setup, num_old = self.method, self.method.setup, len(self.classes)
        task = Task(len(self.tasks), examples, num_old, num_old + len(new_classes))
        method.check(task)
        self._placed = None  # Training needs the room.
        state = self.state if progress else method.begin_task(self.state, task)
        if phases := method.phases(state, task):
            pool = concatenate([examples, state.memory])
            feed = Feed(pool, len(examples), setup.data.training_view, setup.data.memory_budget)
            progress.extend(Progress() for _ in phases[len(progress) :])
            for phase, done in zip(phases, progress, strict=True):
                state = PhaseRun(phase, task.index, setup.seed, done, monitor, self.verbose).train(state, feed)
            del feed
            monitor.task_trained(state)
        self.state = method.end_task(state, task)
        self.tasks.append(LearnedTask(tuple(new_classes), len(examples)))

    def predict(self, images: Images) -> np.ndarray:
        """The likeliest of `classes` for each image."""
        kinds = {type(label) for label in self.classes}
        classes = np.array(self.classes, dtype=None if len(kinds) == 1 else object)
        best = [logits.argmax(axis=1) for logits in self.logits(self.features(_examples(images)))]
        return classes[np.concatenate([np.empty(0, int), *best])]

    def predict_proba(self, images: Images) -> np.ndarray:
        """[images, classes] probabilities, in the order of `classes`."""
        batches = self.logits(self.features(_examples(images)))
        logits = np.vstack([np.empty((0, len(self.classes)), np.float32), *batches])
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def embed(self, images: Images) -> np.ndarray:
        """[images, D] features: what the classifier sees of each image."""
        if batches := list(self.features(_examples(images))):
            return np.vstack(batches)
        nothing = np.empty((1, *self.method.setup.data.evaluation_view.shape), np.uint8)
        return self.embed(nothing)[:0]

    def features(self, examples: Examples) -> Iterator[np.ndarray]:
        """The features of each batch of examples."""
        self._require_learning()
        return self.method.embed(self._device_state(), examples)

    def logits(self, features: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """[batch, classes] scores for each batch that `features` gave."""
        size, count = inference.batch_size(self.method.setup.data.evaluation_view), len(self.classes)
        scores = inference.map_rows(self.method.scores, self._device_state(), features, size)
        return (batch[:, :count] for batch in scores)

    @property
    def parameters(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.state.params))

    @property
    def stored_bytes(self) -> int:
        """The size of all that is carried to the next task: weights, statistics, momentum and images."""
        return sum(leaf.nbytes for leaf in jax.tree.leaves(self.state.to_tree()))

    def save(self, path: str | os.PathLike) -> None:
        """Writes a self-contained folder. A model already there is replaced whole, or not at all."""
        self._require_learning()
        model_folder.write(path, self.config.to_dict(), self.tasks, self.state)

    @classmethod
    def load(cls, path: str | os.PathLike, *, verbose: bool = True) -> "Learner":
        """Opens a folder that `save` wrote, such as a run's `model/`, to predict or to learn more."""
        manifest, state = model_folder.read(path)
        learner = cls(manifest.config, verbose=verbose)
        learner.state, learner.tasks = state, manifest.tasks
        return learner

    def _device_state(self) -> State:
        """The state on the device, copied there once rather than for each prediction."""
        if self._placed is None or self._placed[0] is not self.state:
            self._placed = self.state, devices.replicate(self.state.for_device())
        return self._placed[1]

    def _require_learning(self) -> None:
        if not self.tasks:
            raise UserError("This learner knows no classes yet. Call learn first.")


def _examples(images: Images) -> Examples:
    if isinstance(images, str | os.PathLike | Image.Image):
        raise UserError("Give a list of images, even for one: [image].")
    if hasattr(images, "__array__"):
        images = np.asarray(images)
        if images.dtype.kind not in "OU":
            _check_pixels(images)
    return Examples.of(images)


def _check_pixels(images: np.ndarray) -> None:
    # [H, W, 3] would otherwise pass for H grey images, three pixels wide.
    is_batch = images.ndim == 4 or (images.ndim == 3 and images.shape[-1] > 4)
    if images.dtype != np.uint8 or not is_batch:
        raise UserError(
            "An array of images must be uint8 (0 to 255) of shape [N, H, W] or [N, H, W, channels], "
            f"not {images.dtype} of shape {list(images.shape)}. For one image, give [image]."
        )


def _labels(labels: Iterable[Label]) -> list[Label]:
    if isinstance(labels, str):
        raise UserError("Give a list of labels, one for each image.")
    values = np.asarray(labels).tolist() if hasattr(labels, "__array__") else labels
    plain = [label.item() if isinstance(label, np.generic) else label for label in values]
    for label in plain:
        if not isinstance(label, str | int) or isinstance(label, bool):
            raise UserError(f"A label must be a name or an integer, not {label!r}.")
    return plain
