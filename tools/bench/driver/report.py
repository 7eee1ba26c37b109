# SPDX-License-Identifier: BSD-2-Clause
"""Prints the tables of a run, and leaves them and the charts beside its results.json."""

import argparse
import json
import re
import subprocess
import sys
from pathlib import Path

from . import BUILD, TOP, Json, charts, say
from .tables import sections

# It takes the place of the XML declaration, which is optional.
CHART_LICENCE = "<!-- SPDX-License-Identifier: BSD-2-Clause\nDrawn by tools/bench/report. -->"
PAGES = [TOP / "Documentation/performance.md", TOP / "README.md"]


def publish(run: Json, folder: Path) -> None:
    parts = [(title, "\n".join(lines)) for _, title, lines in sections(run) if title and lines]
    text = "".join(f"## {title}\n\n{body}\n\n" for title, body in parts)
    print(text, end="", flush=True)
    (folder / "report.md").write_text(text)
    charts.draw(run, folder)
    say(f"the results, the tables and the charts are in {folder}")


def update_pages(run: Json, folder: Path, pages: list[Path]) -> None:
    """Changes nothing if a page names an unknown section, or a chart that the run does not have.
    A section that has no lines, since its suite did not run, stays as it is."""

    def fill(marked: re.Match[str]) -> str:
        if marked[1] not in found:
            sys.exit(f"no section {marked[1]}; there are: {' '.join(found)}")
        if not found[marked[1]]:
            say(f"the run has nothing for the section {marked[1]}, which is left as it was")
            return marked[0]
        return "\n".join([f"<!-- {marked[1]} -->", *found[marked[1]], "<!-- end -->"])

    if any("failed" in each for each in run["results"]):
        sys.exit("some jobs of the run failed, so its tables could flatter memtug")
    found = {name: lines for name, _, lines in sections(run)}
    files = {}
    charts.draw(run, folder)
    for page in pages:
        files[page] = re.sub(r"(?ms)^<!-- ([a-z-]+) -->$.*?^<!-- end -->$", fill, page.read_text())
        for name in re.findall(r"(?m)^!\[.*\]\((.*\.svg)\)$", files[page]):
            drawn = map(str.strip, (folder / Path(name).name).read_text().splitlines()[1:])
            files[page.parent / name] = "\n".join([CHART_LICENCE, *filter(None, drawn), ""])
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("results", nargs="?", type=Path, default=BUILD / "bench/results.json")
    about = "replace its marked tables and charts instead; by default, those of the manual"
    parser.add_argument(
        "--page", nargs="?", type=lambda name: [Path(name)], const=PAGES, help=about
    )
    options = parser.parse_args()
    try:
        run = json.loads(options.results.read_text())
        if options.page:
            update_pages(run, options.results.parent, options.page)
        else:
            publish(run, options.results.parent)
    except (OSError, json.JSONDecodeError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot report on {options.results}: {error}")
