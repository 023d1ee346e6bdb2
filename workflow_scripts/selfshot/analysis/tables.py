"""One table type, written as CSV, Markdown and LaTeX. Text in a cell stays text in each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from selfshot.analysis.metrics import Metric
from selfshot.analysis.statistics import Comparison
from selfshot.evaluation.trials import Score
from selfshot.files import write_text


@dataclass(frozen=True)
class Mean:
    value: float
    short: int = 0  # problems with n < k, where pass@k is pass@any


@dataclass(frozen=True)
class Interval:
    low: float
    high: float


Cell = str | int | float | Mean | Interval | None

SHORT_NOTE = "In brackets: how many problems had fewer than k samples (or forward passes), and give pass@any."
_PAGE_ROWS = 36  # a LaTeX float cannot cross a page
COMPARISON_COLUMNS = ("difference", "95% interval", "p", "verdict")


def mean_cells(metrics: Sequence[Metric], scores: Sequence[Score]) -> list[Cell]:
    return [
        Mean(metric.mean(scores), sum(map(metric.short, scores))) if scores else None for metric in metrics
    ]


def comparison_cells(comparison: Comparison | None) -> list[Cell]:
    if comparison is None:
        return [None] * len(COMPARISON_COLUMNS)
    return [
        comparison.difference,
        Interval(comparison.low, comparison.high),
        comparison.p,
        comparison.verdict,
    ]


def show(cell: Cell) -> str:
    match cell:
        case None:
            return ""
        case Mean(value, short):
            return show(value) + (f" ({short})" if short else "")
        case Interval(low, high):
            return f"[{show(low)}, {show(high)}]"
        case float() if 0 < abs(cell) < 5e-5:  # a limit just off zero decides a verdict
            return f"{cell:.0e}"
        case float():
            return f"{cell:z.4f}" if abs(cell) <= 1 else f"{cell:.2f}"
        case _:
            return " ".join(str(cell).split())


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    @property
    def footnotes(self) -> list[str]:
        marked = any(isinstance(cell, Mean) and cell.short for row in self.rows for cell in row)
        return [*self.notes, SHORT_NOTE] if marked else list(self.notes)

    @property
    def numeric(self) -> list[bool]:
        return [not any(isinstance(row[i], str) for row in self.rows) for i in range(len(self.columns))]

    @property
    def shown(self) -> list[list[str]]:
        return [[show(cell) for cell in row] for row in self.rows]

    def records(self) -> list[dict[str, str | float | None]]:
        """Plain values: an interval takes two fields, and so does a mean in a column with marks."""
        marked = {
            i for row in self.rows for i, cell in enumerate(row) if isinstance(cell, Mean) and cell.short
        }
        records = []
        for row in self.rows:
            record: dict[str, str | float | None] = {}
            for i, (column, cell) in enumerate(zip(self.columns, row, strict=True)):
                if isinstance(cell, Interval):
                    record |= {f"{column} low": cell.low, f"{column} high": cell.high}
                elif isinstance(cell, Mean):
                    record |= {column: cell.value} | ({f"{column} n<k": cell.short} if i in marked else {})
                elif cell is not None:
                    record[column] = cell
            records.append(record)
        return records

    def csv(self) -> str:
        records = self.records()
        present = {field for record in records for field in record}
        fields: list[str] = []
        for column in self.columns:
            parts = [column + end for end in ("", " n<k", " low", " high") if column + end in present]
            fields += parts or [column]
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_csv, fields))
        writer.writerows([_csv(record.get(field)) for field in fields] for record in records)
        return text.getvalue()

    def markdown(self) -> str:
        grid = [[_markdown(cell) for cell in row] for row in (self.columns, *self.shown)]
        widths = [max(3, *map(len, column)) for column in zip(*grid, strict=True)]
        layout = list(zip(widths, self.numeric, strict=True))
        grid.insert(1, ["-" * (width - 1) + (":" if right else "-") for width, right in layout])
        lines = [
            " | ".join(c.rjust(w) if right else c.ljust(w) for c, (w, right) in zip(row, layout, strict=True))
            for row in grid
        ]
        table = "\n".join(f"| {line} |" for line in lines)
        return "\n\n".join([_markdown(self.caption), table, *map(_markdown, self.footnotes)]) + "\n"

    def latex(self) -> str:
        # The braces keep a row that starts with [ or * from being read as an argument of \\.
        head, *body = ["{}" + " & ".join(map(_latex, row)) + r" \\" for row in (self.columns, *self.shown)]
        lines = [r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."]
        for start in range(0, len(body) or 1, _PAGE_ROWS):
            caption = rf"\caption{{{_latex(self.caption)}}}\label{{tab:{self.name}}}"
            lines += [
                r"\begin{table*}\centering",
                r"\addtocounter{table}{-1}\caption{Continued.}" if start else caption,
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in self.numeric)}}}",
                *(r"\toprule", head, r"\midrule", *body[start : start + _PAGE_ROWS], r"\bottomrule"),
                r"\end{tabular}}",
                rf"\par\smallskip{{\footnotesize\raggedright {_latex(' '.join(self.footnotes))}\par}}",
                r"\end{table*}",
            ]
        return "\n".join(lines) + "\n"

    def write(self, folder: Path) -> None:
        for suffix, text in {"csv": self.csv(), "md": self.markdown(), "tex": self.latex()}.items():
            write_text(folder / f"{self.name}.{suffix}", text)


def _csv(value: str | float | None) -> str | float | None:
    if isinstance(value, str):  # a spreadsheet would run it as a formula
        return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return round(value, 6) + 0.0 if isinstance(value, float) else value


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_|<&$~]|\](?=[(\[])", r"\\\g<0>", show(text))


_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _latex(text: str) -> str:
    """pdfLaTeX stops at a character that it has no glyph for, so those past Latin-1 become code points."""
    escaped = "".join(
        _LATEX.get(char, char) if char.isprintable() and ord(char) < 256 else f"[U+{ord(char):04X}]"
        for char in show(text)
    )
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped)
