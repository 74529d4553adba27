"""`jcil predict`: label images."""

import argparse
import csv
import math
import os
import sys
from contextlib import nullcontext

from jcil.cli import common

_HEADER = "path,label,confidence"


def add_to(commands: argparse._SubParsersAction) -> None:
    parser = common.model_command(commands, "predict", run, "label images, as CSV")
    common.add_paths(parser, "+")
    parser.add_argument("--output", metavar="FILE.csv", help="(default: standard output)")
    parser.add_argument("--top", type=int, default=1, metavar="K", help="give the K likeliest classes")
    parser.add_argument(
        "--min-confidence", type=float, default=0.0, metavar="P", help="leave the label empty below this, from 0 to 1"
    )
    parser.add_argument(
        "--max-novelty", type=float, default=1.0, metavar="P", help="leave the label empty above this, such as 0.95"
    )


def run(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from jcil.deploy.verdict import Verdict
    from jcil.model import Model
    from jcil.store import outputs, storage

    common.require(options.top >= 1, f"--top is {options.top}. Give 1 or more.")
    common.require(0 <= options.min_confidence <= 1, "--min-confidence is a probability. Give one from 0 to 1.")
    common.require(0 <= options.max_novelty <= 1, "--max-novelty is a share. Give one from 0 to 1.")
    output = options.output and common.output_file(options.output, _HEADER)
    paths = common.image_paths(options)
    common.own_classes(options)
    model = Model.load(options.model)
    verdict = Verdict(model, options.top, options.min_confidence, options.max_novelty)
    top, count, unreadable, reason = verdict.top, 0, 0, ""
    folder = os.path.realpath(output.parent if output else os.curdir)

    text = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""}
    if not output:
        sys.stdout.reconfigure(**text)  # type: ignore[union-attr]
    with outputs.streaming(output, **text) if output else nullcontext(sys.stdout) as file:
        writer = csv.writer(file, lineterminator="\n")
        ranks = (f"{column}_{rank}" for rank in range(2, top + 1) for column in ("label", "confidence"))
        writer.writerow([*_HEADER.split(","), *ranks, "error", "novelty"])
        answers = model.judge_each(paths)
        for image, answer, novelty in tqdm(
            answers, unit=" images", delay=2, leave=False, disable=None if output else True
        ):
            # As in any table of images, a path leads on from the table's own folder.
            path = str(image) if os.path.isabs(str(image)) else os.path.relpath(str(image), folder)
            # Unlike an apostrophe, this keeps the cell a path that works.
            path = path if storage.spreadsheet_text(path) == path else os.path.join(os.curdir, path)
            if isinstance(answer, str):
                writer.writerow([path, *[""] * 2 * top, reason := answer, ""])
            else:
                label, ranked = verdict(answer, novelty)
                cells = [cell for name, p in ranked for cell in (storage.spreadsheet_text(str(name)), f"{p:.4f}")]
                cells[0] = "" if label is None else cells[0]
                writer.writerow([path, *cells, "", "" if math.isnan(novelty) else f"{novelty:.4f}"])
            count, unreadable = count + 1, unreadable + isinstance(answer, str)
        common.require(unreadable < count, f"Not one of the images could be read ({count:,}). {reason}")
    if output:
        print(f"Images in {options.output}: {count:,}.", file=sys.stderr)
    if unreadable:
        print(f"Unreadable images: {unreadable:,}. See the error column.", file=sys.stderr)
