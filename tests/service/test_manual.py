"""The commands of the README and the tutorials, as a newcomer would paste them."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HOME

from tests.programs import free_port, until
from tests.service.server import COMMAND

PROJECT = Path(__file__).parents[2]
PAGES = {
    "README.md": ["results/report.html", "answers.json"],
    "docs/tutorial-tables.md": ["cleaned/rows.csv", "first/report.html", "answers/predictions.csv"],
    "docs/tutorial-images.md": ["nuclei/report.html", "heatmap.png", "answers/predictions.csv"],
}


def blocks(page):
    return re.findall(r"```sh\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The environment of a terminal beside the README's first command."""
    home = tmp_path_factory.mktemp("home")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("MICROTOME_", "MAKE"))}
    environment |= {"HOME": str(home), "HF_HOME": HF_HOME, "MICROTOME_PORT": str(free_port())}
    environment["PATH"] = f"{COMMAND.parent}:{environment['PATH']}"
    with (home / "out").open("w") as out:
        process = subprocess.Popen(
            ["bash", "-c", blocks("README.md")[0]],
            cwd=PROJECT,
            env=environment,
            stdout=out,
            stderr=out,
            process_group=0,
        )
    try:
        until(lambda: "Still serving" in (home / "out").read_text(), 120)
        yield environment
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(30)


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_commands_run(demo, page, tmp_path):
    script = "".join(blocks(page)[page == "README.md" :]).replace(":8000", f":{demo['MICROTOME_PORT']}")
    done = subprocess.run(["bash", "-e", "-c", script], cwd=tmp_path, env=demo, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all((tmp_path / file).stat().st_size > 500 for file in PAGES[page])


def test_every_link_between_pages_leads_somewhere():
    for page in [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                page.name,
                anchor,
            )
