"""`jcil sweep`: run every combination of configs, seeds, class orders and options."""

import argparse
import sys
from pathlib import Path

from jcil.cli.overrides import add_overrides
from jcil.errors import UserError


def add_to(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "sweep",
        help="run every combination of configs, seeds, class orders and options",
        description="Run every combination, one on each free device. The same command again continues the sweep.",
        epilog="A method.* key applies to the methods that have it.",
        allow_abbrev=False,
    )

    def add_list(flag: str, metavar: str, meaning: str, required: bool = False) -> None:
        parser.add_argument(
            flag, nargs="+", action="extend", default=[], required=required, metavar=metavar, help=meaning
        )

    add_list("--config", "CONFIG", "config files, or shipped configs such as fact_digits", required=True)
    add_list("--seeds", "SEED", "default: each config's own")
    add_list("--orders", "ORDER", "own (the config's), fixed, random, a list such as 2,0,1, or a random order's seed")
    parser.add_argument(
        "--vary",
        nargs="+",
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="values to try; may be repeated",
    )
    parser.add_argument("--validation", metavar="SHARE", help="score on this share of the training images, for tuning")
    parser.add_argument("--workdir", metavar="DIR", default="runs/sweep", help="for all runs (default: %(default)s)")
    parser.add_argument("--jobs", type=int, metavar="N", help="runs at a time (default: one for each free GPU, or 1)")
    parser.add_argument("--dry-run", action="store_true", help="list the runs, and start none")
    add_overrides(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    overrides = options.overrides
    if options.validation is not None:
        overrides["scenario.validation"] = options.validation
    vary: dict[str, list[str]] = {}
    for words in options.vary:
        if len(words) < 2:
            raise UserError("--vary takes a key and its values, with spaces between: --vary method.gamma 0 0.01.")
        vary.setdefault(words[0], []).extend(words[1:])

    from jcil.experiment.grid import plan_sweep
    from jcil.experiment.sweep import LOG, is_finished, run_sweep

    runs = plan_sweep(options.config, seeds=options.seeds, orders=options.orders, vary=vary, overrides=overrides)
    if options.dry_run:
        for planned in runs:
            print(f"{'finished' if is_finished(planned, options.workdir) else 'to run':8}  {planned.name}")
        return
    outcome = run_sweep(runs, options.workdir, jobs=options.jobs)
    if outcome.tables:
        page = Path(options.workdir) / "report.html"
        print(*(table.text() for table in outcome.tables), f"Report: {page}", sep="\n\n", flush=True)
    for folder, error in outcome.failed.items():
        print(f"jcil: {folder.name} failed: {error}\n  See {folder / LOG}", file=sys.stderr)
    if outcome.failed:
        raise SystemExit(1)
