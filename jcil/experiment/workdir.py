"""A run's folder, and the rules that keep one run from overwriting another."""

import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from ml_collections import ConfigDict

from jcil.config import keys_marked, load_config, own_classes, saved_config, with_findings
from jcil.engine.checkpoints import Checkpoints
from jcil.engine.phase import Tree
from jcil.errors import UserError
from jcil.experiment import sources
from jcil.learner import Learner
from jcil.options import FREE_KEYS, flatten
from jcil.report import run_page
from jcil.report.runs import RESTARTED
from jcil.store import formats, model_folder, outputs, storage
from jcil.store.lock import exclusive

FIRST_TASK = "task0"
RESTART_ADVICE = "Choose another --workdir, or give --restart to move that run aside."
_PROGRESS, _SOURCE = ("model", "results.json", "checkpoints"), "method_source"
_log = logging.getLogger(__name__)


class Workdir:
    """Only the primary host touches the folder."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = storage.locate(path)
        self.checkpoints = Checkpoints(self.path / "checkpoints")
        self.model = self.path / "model"

    def lock(self, cleanup: ExitStack) -> None:
        """Takes the folder for this process, until `cleanup` is closed."""
        self.path.mkdir(parents=True, exist_ok=True)
        cleanup.enter_context(exclusive(self.path))
        cleanup.callback(self.checkpoints.wait)

    def restart(self) -> None:
        """Moves the run that is there into a folder of its own."""
        if self._has_run():
            (aside := outputs.numbered(self.path / RESTARTED)).mkdir()
            # The config goes last: until then, what is left still passes for that run.
            for entry in (
                self.path / name for name in (*_PROGRESS, "models", "events", _SOURCE, "report.html", "config.json")
            ):
                if entry.exists():
                    storage.move(entry, aside / entry.name)
            _log.warning("Starting again. The earlier run is kept in %s.", aside)

    def claimed_config(self, config: ConfigDict) -> ConfigDict:
        """The config with what an earlier start has found out. Another run in this folder is refused."""
        if not self._has_run():  # One that failed before it saved anything has left nothing to protect.
            return config
        if not (self.path / "config.json").exists():
            raise UserError(f"{self.path} holds another run: config.json is missing.\nChoose another --workdir.")
        if differences := self.differences(config, FREE_KEYS):
            raise UserError(f"{self.path} holds another run: {'; '.join(differences)}.\n{RESTART_ADVICE}")
        return with_findings(config, self._config())

    def write_config(self, config: ConfigDict) -> None:
        if self._has_run() and self._config() == config:
            return
        outputs.write(self.path / "config.json", storage.json_bytes({"format": formats.CONFIG, **config.to_dict()}))
        if not self._has_run() and (kept := self.path / _SOURCE).exists():
            storage.move(kept, outputs.numbered(kept))
        for name, text in sources.sources_of(own_classes(config)).items() if not self._sources() else ():
            (self.path / _SOURCE).mkdir(exist_ok=True)
            storage.write_atomically(self.path / _SOURCE / name, text.encode())

    def results(self) -> dict[str, Any] | None:
        path = self.path / "results.json"
        return storage.read_json(path, formats.RESULTS) if path.exists() else None

    def write_results(self, results: dict[str, Any]) -> None:
        storage.write_json(self.path / "results.json", results)
        config = storage.read_json(self.path / "config.json", formats.CONFIG)
        outputs.write(self.path / "report.html", run_page(config, results).encode())

    def model_after(self, task: int) -> os.PathLike:
        return self.path / "models" / f"task{task}"

    def has_model(self) -> bool:
        return model_folder.has_model(self.model)

    def first_task(self, learner: Learner) -> Tree:
        """This run's checkpoint of task 0, if the learner's config would have trained the same."""
        checkpoint = self.checkpoints.load(FIRST_TASK)
        if checkpoint is None:
            raise UserError(f"--init-from: {self.path} holds no trained task 0. Give the work directory of a run.")
        # What the scenario made of task 0 is in its fingerprint.
        config = load_config(learner.config)
        if differences := self.differences(config, [*FREE_KEYS, *keys_marked(config, "later")]):
            raise UserError(
                f"--init-from: task 0 of {self.path} was trained otherwise: {'; '.join(differences)}.\n"
                "Use the same settings, or leave --init-from out."
            )
        return checkpoint

    def differences(self, config: ConfigDict, ignored: Iterable[str]) -> list[str]:
        """How the run in this folder differs from the one that `config` would make."""
        saved = self._config()
        there, here = flatten(saved), flatten(with_findings(config, saved))
        keys = [key for key in ("method.name", "head.name") if there[key] != here[key]] or here.keys() - set(ignored)
        found = [f"{key} is {there[key]} there, {here[key]} here" for key in sorted(keys) if there[key] != here[key]]
        kept, present = self._sources(), sources.sources_of(own_classes(config))
        if present and not kept and not found:
            _log.warning("%s did not keep its method's source. If you have edited that, give --restart.", self.path)
        elif present and kept and sources.digest(kept) != sources.digest(present):
            found.append(f"your code has changed since it ran, as {self.path / _SOURCE} shows")
        return found

    def _config(self) -> ConfigDict:
        saved = storage.read_json(self.path / "config.json", formats.CONFIG)
        return saved_config(saved, saved["format"])

    def _sources(self) -> dict[str, str]:
        folder = self.path / _SOURCE
        return {file.name: file.read_bytes().decode() for file in folder.glob("*.py")} if folder.exists() else {}

    def _has_run(self) -> bool:
        return any((self.path / name).exists() for name in _PROGRESS)
