"""A table of plain text, and its forms for a terminal, Markdown and LaTeX."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, these two would be taken as options of the line break before.
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "–": "--",
}


@dataclass(frozen=True)
class Table:
    """The first `text_columns` columns are aligned left, and the figures after them right.

    `bold` has the row and the column of each cell that stands out on paper.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    text_columns: int = 1
    bold: frozenset[tuple[int, int]] = frozenset()

    def text(self) -> str:
        lines = ["  ".join(cells).rstrip() for cells in self._aligned(printable)]
        return "\n".join([printable(self.title), *lines, *map(printable, self.notes)])

    def markdown(self) -> str:
        header, *rows = self._aligned(markdown_text, "**{}**")
        rule = ["-" * (len(cell) - 1) + "-:"[index >= self.text_columns] for index, cell in enumerate(header)]
        table = "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])
        return "\n\n".join([f"## {markdown_text(self.title)}", table, *map(markdown_text, self.notes)])

    def latex(self) -> str:
        header, *rows = (" & ".join(cells) + r" \\" for cells in self._aligned(latex_text, r"\textbf{{{}}}"))
        columns = ("l" * self.text_columns).ljust(len(self.header), "r")
        caption = latex_text(" ".join([f"{self.title}.", *self.notes]))
        body = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        opening = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{caption}}}"]
        shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        return "\n".join([*opening, shrink, *body, r"\end{tabular}}", r"\end{table}"])

    def _aligned(self, escape: Callable[[str], str], emphasis: str = "{}") -> list[list[str]]:
        rows = [list(map(escape, row)) for row in [self.header, *self.rows]]
        for row, column in self.bold:
            rows[row + 1][column] = emphasis.format(rows[row + 1][column])
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        return [
            [(cell.ljust if index < self.text_columns else cell.rjust)(widths[index]) for index, cell in enumerate(row)]
            for row in rows
        ]


def printable(text: str) -> str:
    """One line, without what would drive a terminal or spoil XML."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def markdown_text(text: str) -> str:
    # An underscore inside a word is no emphasis, and names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def latex_text(text: str) -> str:
    return printable(text).translate(str.maketrans(_LATEX))
