"""Measure speed, memory or the error of `compact`, and print a Markdown table."""

import argparse
from pathlib import Path

from polars_eval._tables.kernel import sorting
from tests.benchmarks import grid_error, memory, speed, speed_jobs
from tests.benchmarks.timing import markdown, setting

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
PARTS = {
    "speed": (speed, speed_jobs.JOBS),
    "memory": (memory, memory.JOBS),
    "grid": (grid_error, grid_error.JOBS),
}


def main(arguments=None, page=PAGE):
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, default="speed")
    parser.add_argument("jobs", nargs="*", help="the jobs to run, by name; by default all")
    parser.add_argument("--rows", type=int, help="by default, the size of the published table")
    parser.add_argument("--write", action="store_true", help=f"also put the table in {page.name}")
    parser.add_argument("--sort", choices=sorting.SORTS, help="use this sort, not the faster one")
    options = parser.parse_args(arguments)
    part, jobs = PARTS[options.part]
    if unknown := [name for name in options.jobs if name not in jobs]:
        parser.error(f"no job {', '.join(unknown)}; choose from {', '.join(jobs)}")
    if options.write and options.jobs:
        parser.error("--write replaces the whole table, so it takes no jobs")

    rows = options.rows or part.ROWS
    packages = ["polars", "numpy", *(speed.installed_peers() if part is speed else [])]
    sorting.forced = options.sort
    sort = f" The kernel sorts with {sorting.chosen()}." if part is speed else ""
    lines = [f"{rows:,} rows. {setting(packages)}{sort}", ""]
    print(*lines, sep="\n")
    for line in markdown(part.run({name: jobs[name] for name in options.jobs or jobs}, rows)):
        print(line, flush=True)
        lines.append(line)
    if options.write:
        head, start, rest = page.read_text("utf-8").partition(f"<!-- {options.part} -->")
        tail = rest[rest.index("<!-- end -->") :]
        page.write_text("\n".join([head + start, "", *lines, "", tail]), "utf-8")


if __name__ == "__main__":
    main()
