"""For each task of the scenario: learn, evaluate, record."""

import os
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from ml_collections import ConfigDict

from jcil.config import ConfigLike, build_method, completed, load_config, own_classes, pinned
from jcil.data.datasets import read_source
from jcil.data.files.arrays import Arrays, splits_of, to_source
from jcil.data.images.view import View
from jcil.data.intake import refuse_unreadable, survey
from jcil.data.ledger import digests_of
from jcil.data.options import describe_levels, level_settings
from jcil.data.scenario import ScenarioTask
from jcil.engine import devices, hosts
from jcil.engine.phase import Task
from jcil.errors import UserError
from jcil.evaluation import metrics
from jcil.experiment import sources
from jcil.experiment.record import Record
from jcil.experiment.recorder import Recorder
from jcil.experiment.resume import finished_results, restore
from jcil.experiment.testing import TestSets
from jcil.experiment.workdir import Workdir
from jcil.learner import Learner
from jcil.store import model_folder


def run_experiment(
    config: ConfigLike,
    workdir: str | os.PathLike,
    *,
    data: Arrays | None = None,
    init_from: str | os.PathLike | None = None,
    restart: bool = False,
    verbose: bool = True,
) -> dict[str, Any]:
    """Runs a benchmark, or continues it from its last checkpoint, and returns the content of results.json.

    Args:
        config: a ConfigDict, nested dictionaries, a config file or a shipped config's name.
        workdir: the folder for results, checkpoints and the model.
        data: arrays in place of `data.source`: `(images, labels)`, perhaps followed by those of the test set.
        init_from: the work directory of a run whose task 0 to reuse.
        restart: move a run that is in `workdir` aside, and start again.
        verbose: whether to show progress on standard error.
    """
    started = time.monotonic()
    devices.prepare_process()
    config, tasks = _plan(completed(load_config(config)), data)
    folder = Workdir(workdir)
    with ExitStack() as cleanup:
        hosts.from_primary(lambda: folder.lock(cleanup))
        if restart:
            hosts.from_primary(folder.restart)
        claimed = hosts.from_primary(lambda: msgspec.json.encode(folder.claimed_config(config).to_dict()))
        if results := hosts.from_primary(lambda: finished_results(folder, tasks)):
            return results
        learner = Learner(msgspec.json.decode(claimed), verbose=verbose and hosts.is_primary())
        record = restore(learner, tasks, folder, init_from)
        if not record.fingerprints:
            learner.configure(pinned(load_config(learner.config)))
        _survey(learner, tasks, begun=len(record.fingerprints) if init_from is None else len(record.tasks))
        hosts.from_primary(lambda: folder.write_config(load_config(learner.config)))
        setup = learner.method.setup
        record.planned_tasks, record.views, record.validation = (
            len(tasks),
            setup.model.views,
            setup.scenario.validation,
        )
        record.source_digest = sources.digest(sources.sources_of(own_classes(config)))
        kinds = devices.describe()
        _say(learner, f"Device: {kinds[0]}" + f" (x{len(kinds)})" * (len(kinds) > 1))
        if record.tasks or record.progress:
            steps = sum(phase.step for phase in record.progress)
            _say(learner, f"Continuing from a checkpoint: task {len(record.tasks)}, step {steps}.")
        tests = TestSets(tasks, setup.data)
        record.seconds += time.monotonic() - started
        recorder = Recorder(folder, record, setup.train.checkpoint_seconds, cleanup)
        for task in tasks[len(record.tasks) :]:
            _run_task(learner, task, tests, recorder, record)
            if setup.train.keep_models:
                hosts.from_primary(lambda: _save(learner, tasks, folder.model_after(len(record.tasks) - 1)))
            recorder.task_ended(learner.state)
            hosts.from_primary(lambda: folder.write_results(record.results()))
        hosts.from_primary(lambda: _finish(learner, tasks, folder, record))
    return record.results()


def _plan(config: ConfigDict, data: Arrays | None) -> tuple[ConfigDict, list[ScenarioTask]]:
    """The tasks, each of which the method accepts, and the config with what the data decides."""
    method = build_method(config)
    setup = method.setup
    if data is None:
        source = read_source(setup.data.source, setup.data.dir, setup.seed, setup.data)
    else:
        source = replace(to_source(splits_of(data), setup.seed), stand_in="arrays")
    config.data.source = source.stand_in or config.data.source
    tasks = setup.scenario.tasks(source, setup.seed)
    if len(tasks[0].classes) < 2:
        raise UserError("scenario.base_classes is 1, which leaves nothing to tell apart. Raise it.")
    total = 0
    for index, task in enumerate(tasks):
        num_old, total = total, total + len(task.new_classes)
        method.check(Task(index, task.train, num_old, total))
    if "capacity" in config.method and config.method.capacity is None:
        config.method.capacity = total
    return config, tasks


def _survey(learner: Learner, tasks: list[ScenarioTask], begun: int) -> None:
    """Names every unreadable file before anything trains, and fixes the white levels from the first deep images."""
    before = learner.method.setup.data.levels
    view, problems = View(8, 3, levels=before), dict[str, None]()
    for examples, is_training in [
        *((each.train, True) for each in tasks[begun:]),
        *((each.test, False) for each in tasks[begun:]),
    ]:
        if examples.images.dtype != np.uint8:
            found = survey(examples, view, settle=is_training)
            view, problems = replace(view, levels=found.levels), problems | dict.fromkeys(found.problems.values())
    refuse_unreadable(problems, "Mend or remove them.")
    if view.levels != before:
        learner.configure(load_config(learner.config, level_settings(view.levels)))
        _say(learner, describe_levels(view.levels))


def _run_task(learner: Learner, task: ScenarioTask, tests: TestSets, recorder: Recorder, record: Record) -> None:
    index = len(record.tasks)
    if not record.progress:
        record.task_began = recorder.tick()
        record.fingerprints.append(tuple(hosts.from_primary(lambda: list(task.fingerprints()))))
    trained = learner.learn_examples(task.train, task.new_classes, recorder, record.progress)
    seconds = recorder.tick() - record.task_began

    evaluator, main = tests.evaluate(learner.model), next(iter(record.progress), None)
    record.confusion = (scores := evaluator.scores()).pop("confusion")
    record.tasks.append(
        {
            "task": index,
            "classes": list(task.classes),
            **scores,
            "train_loss": main.means["loss"] if main else None,
            "train_seconds": seconds,
            "images_per_second": main.images_per_second if main else len(task.train) / seconds,
            "parameters": learner.parameters,
            "trainable_parameters": trained,
            "stored_bytes": learner.stored_bytes,
        }
    )
    record.accuracy_matrix.append([metrics.accuracy([tally]) for tally in evaluator.tallies()])
    record.progress = []
    _say(learner, f"task {index}: accuracy {scores['accuracy']:.1f} on {len(learner.classes)} classes")


def _finish(learner: Learner, tasks: list[ScenarioTask], folder: Workdir, record: Record) -> None:
    folder.write_results(record.results())
    _save(learner, tasks, folder.model)


def _save(learner: Learner, tasks: list[ScenarioTask], path: os.PathLike) -> None:
    if model_folder.has_model(path):  # It may have been taught more since.
        return
    for index in range(learner.ledger.tasks.max(initial=-1) + 1, learner.catalogue.tasks):
        if not (index and learner.method.setup.scenario.rotations):  # Those repeat task 0's images.
            train = tasks[index].train
            learner.ledger = learner.ledger.extended(digests_of(train.images), train.labels, index)
    learner.save(path)


def _say(learner: Learner, line: str) -> None:
    if learner.verbose:
        print(line, file=sys.stderr, flush=True)
