"""For each task of the scenario: learn, evaluate, record."""

import os
import sys
import time
from contextlib import ExitStack
from typing import Any

import msgspec

from jcil.config import ConfigLike, build_method, load_config
from jcil.data.readers import read_source
from jcil.data.scenario import Lesson
from jcil.engine import hosts
from jcil.engine.phase import State
from jcil.errors import UserError
from jcil.evaluation import metrics
from jcil.experiment.examiner import Examiner
from jcil.experiment.record import Record
from jcil.experiment.recorder import Recorder
from jcil.experiment.workdir import Workdir
from jcil.learner import Learner
from jcil.methods.base import Task
from jcil.model_folder import LearnedTask


def run_experiment(
    config: ConfigLike,
    workdir: str | os.PathLike,
    *,
    init_from: str | os.PathLike | None = None,
    verbose: bool = True,
) -> dict[str, Any]:
    """Runs a benchmark, or continues it from its last checkpoint, and returns the content of results.json.

    Args:
        config: a ConfigDict, nested dictionaries, a config file or a shipped config's name.
        workdir: the folder for results, checkpoints and the model.
        init_from: the work directory of a run whose task 0 to reuse.
        verbose: whether to show progress on standard error.
    """
    started = time.monotonic()
    learner, lessons = _prepare(config, verbose)
    folder = Workdir(workdir)
    with ExitStack() as cleanup:
        hosts.from_primary(lambda: folder.claim(learner, cleanup))
        results = hosts.from_primary(lambda: _finished_results(folder, lessons))
        if results:
            return results
        record = _restore(learner, lessons, folder, init_from)
        examiner = Examiner(learner, lessons)
        record.seconds += time.monotonic() - started
        recorder = Recorder(folder, record, learner.method.setup.train.checkpoint_seconds, cleanup)
        for lesson in lessons[len(record.tasks) :]:
            _run_task(learner, lesson, examiner, recorder, record)
            hosts.from_primary(lambda: folder.write_results(record.results()))
        hosts.from_primary(lambda: _finish(learner, folder, record))
    return record.results()


def _prepare(config: ConfigLike, verbose: bool) -> tuple[Learner, list[Lesson]]:
    config = load_config(config)
    method = build_method(config)
    setup = method.setup
    lessons = setup.scenario.lessons(read_source(setup.data.source, setup.data.dir, setup.seed), setup.seed)
    if len(lessons[0].classes) < 2:
        raise UserError("scenario.base_classes is 1, which leaves nothing to tell apart. Raise it.")
    classes: set[str] = set()
    for index, lesson in enumerate(lessons):
        num_old = len(classes)
        classes.update(lesson.classes)
        method.check(Task(index, lesson.train, num_old, len(classes)))
    if "capacity" in config.method and config.method.capacity is None:
        config.method.capacity = len(classes)
    return Learner(config, verbose=verbose and hosts.is_primary()), lessons


def _finished_results(folder: Workdir, lessons: list[Lesson]) -> dict[str, Any] | None:
    results = folder.results()
    if results:
        _require_same_data(folder, results["fingerprints"], lessons)
    return results if results and len(results["tasks"]) == len(lessons) and folder.has_model() else None


def _restore(
    learner: Learner, lessons: list[Lesson], folder: Workdir, init_from: str | os.PathLike | None
) -> Record:
    """Brings the learner to the last checkpoint, or else to the end of `init_from`'s first training."""

    def find() -> dict[str, Any] | None:
        if checkpoint := folder.checkpoints.latest():
            _require_same_data(folder, checkpoint["notes"]["fingerprints"], lessons)
        elif init_from is not None:
            checkpoint = Workdir(init_from).first_task(learner)
            fingerprints = list(lessons[0].fingerprints())
            if checkpoint["notes"]["fingerprints"][0][0] != fingerprints[0]:
                raise UserError(
                    f"--init-from: task 0 of {init_from} had other images or classes. Leave it out."
                )
            checkpoint["notes"] = {
                "fingerprints": [fingerprints],
                "progress": checkpoint["notes"]["progress"],
            }
        return checkpoint

    if not (checkpoint := hosts.from_primary(find)):
        return Record()
    record = msgspec.convert(checkpoint["notes"], Record)
    learner.state = State.from_tree(checkpoint["state"])
    for lesson in lessons[: len(record.tasks)]:
        learner.tasks.append(LearnedTask(_new_classes(learner, lesson), len(lesson.train)))
    steps = sum(phase.step for phase in record.progress)
    _say(learner, f"Continuing from a checkpoint: {len(record.tasks)} tasks and {steps} steps are done.")
    return record


def _require_same_data(folder: Workdir, fingerprints: list[list[str]], lessons: list[Lesson]) -> None:
    for index, recorded in enumerate(fingerprints):
        current = lessons[index].fingerprints() if index < len(lessons) else (None, None)
        if changed := [
            kind for kind, old, new in zip(("training", "test"), recorded, current, strict=True) if old != new
        ]:
            raise UserError(
                f"{folder.path} holds a run on other data: the {' and '.join(changed)} images or classes of "
                f"task {index} differ.\nChoose another --workdir."
            )


def _run_task(
    learner: Learner, lesson: Lesson, examiner: Examiner, recorder: Recorder, record: Record
) -> None:
    index = len(record.tasks)
    if not record.progress:
        record.task_began = recorder.tick()
        record.fingerprints.append(tuple(hosts.from_primary(lambda: list(lesson.fingerprints()))))
    learner.learn_examples(lesson.train, _new_classes(learner, lesson), recorder, record.progress)
    seconds = recorder.tick() - record.task_began

    tallies, main = examiner.tallies(), next(iter(record.progress), None)
    scores = metrics.task_metrics(tallies, [str(name) for name in learner.classes])
    record.tasks.append(
        {
            "task": index,
            "classes": list(lesson.classes),
            **scores,
            "train_loss": main.means["loss"] if main else None,
            "train_seconds": seconds,
            "images_per_second": main.images_per_second if main else len(lesson.train) / seconds,
            "stored_bytes": learner.stored_bytes,
        }
    )
    record.accuracy_matrix.append([metrics.accuracy([tally]) for tally in tallies])
    record.progress = []
    _say(learner, f"task {index}: accuracy {scores['accuracy']:.1f} on {len(learner.classes)} classes")
    recorder.task_ended(learner.state)


def _finish(learner: Learner, folder: Workdir, record: Record) -> None:
    folder.write_results(record.results())
    # A model that is there may have been taught more since.
    if not folder.has_model():
        learner.save(folder.model)


def _new_classes(learner: Learner, lesson: Lesson) -> tuple[str, ...]:
    known = set(learner.classes)
    return tuple(name for name in lesson.classes if name not in known)


def _say(learner: Learner, line: str) -> None:
    if learner.verbose:
        print(line, file=sys.stderr, flush=True)
