"""Many runs in one folder, each in a process of its own. This process computes nothing on a device."""

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jcil.config import build_method
from jcil.data.datasets import KNOWN, read_source
from jcil.engine import feature_cache
from jcil.errors import UserError
from jcil.experiment.grid import Run
from jcil.experiment.pool import Job, run_jobs
from jcil.experiment.resume import finished_results
from jcil.experiment.slots import free_slots
from jcil.experiment.workdir import Workdir
from jcil.report import write_report
from jcil.report.markup import Table
from jcil.store import storage
from jcil.store.lock import exclusive

LOG, _FEATURES = "train.log", ".features"


@dataclass(frozen=True)
class Outcome:
    """The work directories of the finished runs, the last error of each of the others, and the report's tables."""

    finished: list[Path]
    failed: dict[Path, str]
    tables: list[Table]


def run_sweep(
    runs: Sequence[Run], workdir: str | os.PathLike, *, jobs: int | None = None, verbose: bool = True
) -> Outcome:
    """Starts or continues each run that is not finished, and writes the report. A failure stops no other run.

    Args:
        runs: from `plan_sweep`.
        workdir: the folder for the runs' work directories and the report.
        jobs: how many go at a time; by default one for each free GPU, or else one.
        verbose: whether to show progress on standard error.
    """

    def say(line: str) -> None:
        if verbose:
            print(line, file=sys.stderr, flush=True)

    if storage.is_remote(workdir):
        raise UserError("A sweep cannot append to logs in a bucket. Give a local --workdir.")
    root = Path(workdir).expanduser()
    root.mkdir(parents=True, exist_ok=True)
    with exclusive(storage.locate(root)):
        features = {feature_cache.VARIABLE: os.environ.get(feature_cache.VARIABLE, str(root / _FEATURES))}
        pending = [_job(run, root / run.name, features) for run in runs if not is_finished(run, root)]
        say(f"{len(runs) - len(pending)} of {len(runs)} runs are finished.")
        errors = run_jobs(pending, free_slots(jobs), say) if pending else {}
        if not errors:
            shutil.rmtree(root / _FEATURES, ignore_errors=True)
        finished = [root / run.name for run in runs if run.name not in errors]
        tables = write_report(finished, root) if finished else []
    return Outcome(finished, {root / name: error for name, error in errors.items()}, tables)


def is_finished(run: Run, workdir: str | os.PathLike) -> bool:
    """False in any doubt: the run's own process then decides, and explains."""
    folder = Workdir(os.path.join(workdir, run.name))
    try:
        results = folder.results()
        if not (results and folder.has_model() and len(results["tasks"]) == results.get("planned_tasks")):
            return False
        is_open = run.config.method.get("capacity", 0) is None  # The scenario fills it in.
        differences = folder.differences(run.config, ["method.capacity"] * is_open)
        return not differences and (run.config.data.source in KNOWN or _has_same_data(run, folder))
    except (UserError, OSError):
        return False


def _has_same_data(run: Run, folder: Workdir) -> bool:
    setup = build_method(run.config).setup
    source = read_source(setup.data.source, setup.data.dir, setup.seed, setup.data)
    return finished_results(folder, setup.scenario.tasks(source, setup.seed)) is not None


def _job(run: Run, folder: Path, environment: dict[str, str]) -> Job:
    settings = [f"--config.{key}={text}" for key, text in run.overrides.items()]
    command = [sys.executable, "-m", "jcil.train", f"--config={run.file}", f"--workdir={folder}", *settings]
    return Job(run.name, command, folder / LOG, environment)
