"""Run the manual's examples and write what they give: python docs/scripts/printed.py [PAGE ...]

A Python block whose last line is an expression shows its value in the text block, or the picture,
that follows it.
"""

import ast
import re
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent

import polars as pl

ROOT = Path(__file__).absolute().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(
    r"^ *```python\n(?P<code>.*?)^ *```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n|\n!\[[^\]]*\]\((?P<picture>[^)]+)\)\n)?",
    re.DOTALL | re.MULTILINE,
)
STYLE = {
    "float_precision": 3,
    "fmt_str_lengths": 70,
    "tbl_cols": -1,
    "tbl_rows": 14,
    "tbl_width_chars": 200,
    "tbl_hide_column_data_types": True,
    "tbl_hide_dataframe_shape": True,
}


def run(page, draw):
    """The page with today's printed results. `draw` gets each chart and its picture's path."""
    text, names = page.read_text("utf-8"), {}

    def shown(example):
        # Padded, so that a traceback gives the line of the page.
        above = text.count("\n", 0, example.start("code"))
        value = _last_value("\n" * above + dedent(example["code"]), str(page), names)
        if example["picture"] and page.parent.name != "reference":  # those are the gallery's
            draw(value, page.parent / example["picture"])
        if example["printed"] is None:
            return example[0]
        with pl.Config(**STYLE):
            return f"{text[example.start() : example.start('printed')]}{value}\n```\n"

    with TemporaryDirectory() as scratch, chdir(scratch):
        Path("examples").symlink_to(ROOT / "examples")
        return EXAMPLE.sub(shown, text)


def _last_value(code, file, names):
    module = ast.parse(code, file)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, file, "exec"), names)
    return last and eval(compile(ast.Expression(last.value), file, "eval"), names)


if __name__ == "__main__":
    for page in [Path(name).absolute() for name in sys.argv[1:]] or PAGES:
        page.write_text(run(page, lambda chart, path: chart.save(path)), "utf-8")
