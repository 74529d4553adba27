"""Writing a report's files, and never over someone else's."""

import os
from collections.abc import Sequence

from etils import epath

from jcil.errors import UserError
from jcil.report import tables
from jcil.report.grouping import Section, sections_of
from jcil.report.markup import Table
from jcil.report.page import MARK, accuracy_plot, page
from jcil.report.runs import find_runs
from jcil.store import outputs, storage


def write_report(workdirs: Sequence[str | os.PathLike], output: str | os.PathLike) -> list[Table]:
    """Compares the runs in or below `workdirs`, writes the files in `output`, and returns the main tables."""
    if not (runs := find_runs(workdirs)):
        places = ", ".join(map(str, workdirs))
        raise UserError(f"There is no run in {places}. Give a work directory of jcil train, or a folder above some.")
    sections = sections_of(run for run in runs if run.is_finished)
    unfinished = [run for run in runs if not run.is_finished]
    left_out = [tables.unfinished_table(unfinished)] if unfinished else []
    overview = [tables.comparison_table(sections, key) for key in ("accuracy", "average_accuracy") if sections[1:]]
    chapters = [overview, *map(_tables_on_paper, sections), left_out]
    markdown = [table.markdown() for chapter in chapters for table in chapter]
    # LaTeX holds only so many floats at once, and a new page lets them out.
    latex = "\n\n\\clearpage\n\n".join("\n\n".join(map(Table.latex, chapter)) for chapter in chapters if chapter)
    files = {
        "report.html": page(sections, unfinished),
        "report.md": "\n\n".join([f"<!-- {MARK} -->", *markdown]) + "\n",
        "report.tex": f"% {MARK}. It needs \\usepackage{{booktabs,graphicx}}.\n\n{latex}\n",
        "report.csv": tables.spreadsheet(sections),
        "accuracy.svg": accuracy_plot(sections),
    }
    _write_all(storage.locate(output), files)
    return [*map(tables.main_table, sections), *left_out]


def _tables_on_paper(section: Section) -> list[Table]:
    recall = [tables.recall_table(section)] if len(section.first_run.classes) <= tables.MOST_COLUMNS else []
    return [tables.main_table(section), tables.task_table(section), *recall, tables.further_table(section)]


def _write_all(folder: epath.Path, files: dict[str, str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give a folder as --output.")
    for name in files:
        if (folder / name).exists() and not _is_ours(folder / name):
            raise UserError(f"{folder / name} is not from jcil report. Move it, or choose another --output.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        outputs.write(folder / name, content.encode(errors="replace"))


def _is_ours(path: epath.Path) -> bool:
    opening = b"" if path.is_dir() else path.read_bytes()[:200]
    return MARK.encode() in opening or opening.startswith(tables.CSV_OPENING.encode())
