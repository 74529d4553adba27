"""`jcil pack`: write a data set as TFDS ArrayRecord shards."""

import argparse

from jcil.errors import UserError


def add_to(commands: argparse._SubParsersAction) -> None:
    parser = commands.add_parser(
        "pack",
        help="write a data set as a few large TFDS files, on a disk or in a bucket",
        description="Write a data set as TFDS ArrayRecord shards, which data.source=tfds:NAME then reads.",
        allow_abbrev=False,
    )
    parser.add_argument("source", metavar="SOURCE", help="a known data set, a folder or a CSV file")
    parser.add_argument("name", metavar="NAME", help="of the new set: a-z, 0-9 and _")
    parser.add_argument("--data-dir", metavar="DIR", help="data.dir, to read from and write in; may be gs://")
    parser.add_argument("--output", metavar="DIR", help="write in this folder or gs:// path instead")
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="draws the test set if SOURCE has none (default: 0)"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    if options.seed < 0:
        raise UserError(f"--seed is {options.seed}. Give 0 or more.")

    from jcil.data.pack import pack

    folder = pack(options.source, options.name, options.data_dir, options.seed, options.output)
    print(f"Wrote {folder}. Read it with data.source=tfds:{options.name} and data.dir={folder.parent.parent}")
