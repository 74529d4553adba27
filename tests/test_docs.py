"""The manual's code runs as it is written, and what is generated is up to date."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from docs import generate
from jcil import Learner
from jcil.cli import main
from tests.support import ROOT, finish, pictures, require_weights, start


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def follow(page, old="", new=""):
    """Runs a page's `sh` and `python` blocks, or saves one where the page says to."""
    text, names = (ROOT / "docs" / page).read_text().replace(old, new), {}
    for file, language, code in re.findall(r"(?:as `(\S+)`:\n\n)?```(sh|python)\n(.*?)```", text, re.DOTALL):
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(code, names)
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("jcil "):  # In this process, which saves starting JAX for each.
                assert main(shlex.split(line)[1:]) == 0, line
            else:
                subprocess.run(["bash", "-c", line], check=True)


def test_the_python_page(capsys):
    follow("python.md")
    shown = re.findall(r"```text\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert capsys.readouterr().out == "".join(shown)


def test_the_tutorial_on_ones_own_images(capfd):
    require_weights("facebook/dinov2-small")
    follow("tutorial.md")
    assert "test/two/0.png\ttwo\t" in capfd.readouterr().out
    assert len(Learner.load("model").classes) == 7


def test_the_tutorial_on_comparing_methods():
    follow("research.md")
    finetune, er = (json.loads(Path(f"runs/{name}/results.json").read_text()) for name in ("finetune", "er"))
    assert finetune["tasks"][-1]["base_accuracy"] + 20 < er["tasks"][-1]["base_accuracy"]


def test_methods_of_ones_own():
    require_weights("facebook/dinov2-small")
    follow("own-method.md")
    assert Learner.load("runs/lwf/model").method.distillation_weight == 2
    assert "Lwf" in Path("runs/lwf/report.html").read_text()
    assert Learner.load("runs/ewc/model").state.extras["fisher"]["stem"]["conv"]["kernel"].all()
    assert json.loads(Path("runs/prefix/results.json").read_text())["tasks"][0]["trainable_parameters"] == 40_714
    # A process that was not told of the class does not go looking for it.
    assert "with --method" in finish(start(["jcil", "export", "runs/lwf/model", "deploy"]), status=2)[1]


def test_a_backbone_of_ones_own():
    follow("backbones.md", "jcil learn", "true")
    assert Learner.load("runs/own/model").embed(pictures([0], 2)[0]).shape == (2, 32)


def test_testing_a_loss(capfd):
    follow("testing-a-loss.md")
    assert "Ran 2 tests" in capfd.readouterr().err


def test_the_notebook(capsys):
    cells, names = json.loads((ROOT / "docs/jcil.ipynb").read_text())["cells"], {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        exec("".join(cell["source"]), names)
    assert re.search(r"(?s)1 x cpu.* ok .* ok .* ok .*All is well.*After task 2", capsys.readouterr().out)


def test_what_is_generated_is_up_to_date():
    assert [name for name, content in generate.files().items() if (ROOT / name).read_text() != content] == []


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md"])
def test_links_lead_somewhere(page):
    """MkDocs checks those of the manual."""
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        assert (ROOT / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / (target or page)).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
