"""`jcil reproduce`: run the papers' experiments, and set the results beside theirs."""

import argparse

from jcil.cli.overrides import add_overrides


def add_to(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "reproduce",
        help="run the papers' experiments, and compare with the published figures",
        description="Run the papers' experiments, and print the published and the measured figures. "
        "The same command again continues where it stopped.",
        epilog="The table then says if the protocol is another.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="such as fact_cifar100; its data may be downloaded (default: all that need no download)",
    )
    parser.add_argument(
        "--workdir", default="runs/reproduce", metavar="DIR", help="for the runs (default: %(default)s)"
    )
    parser.add_argument(
        "--runs",
        type=_runs,
        default=1,
        metavar="N",
        help="seeds or class orders for each, or 'paper' for as many as the paper averaged (default: 1)",
    )
    parser.add_argument("--list", action="store_true", help="print the table from the runs that exist; train nothing")
    add_overrides(parser)
    parser.set_defaults(run=run)


def _runs(text: str) -> int | None:
    if text != "paper" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"give 1 or more, or 'paper', not {text!r}")
    return None if text == "paper" else int(text)


def run(options: argparse.Namespace) -> None:
    overrides = options.overrides

    from jcil.experiment.reproduce import Reproduction

    reproduction = Reproduction(options.names, options.workdir, overrides)
    if not options.list:
        reproduction.train(options.runs)
    print(reproduction.table().markdown())
    if reproduction.failures:
        raise reproduction.failures[0]
