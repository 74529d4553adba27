import base64
import csv
import io
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from etils import epath
from PIL import Image

from jcil.cli import main
from jcil.report import run_page
from tests.made_up_runs import write_run

FILES = ["accuracy.svg", "report.csv", "report.html", "report.md", "report.tex"]


def report(folder, *columns):
    assert main(["report", str(folder)]) == 0
    rows = csv.DictReader(io.StringIO((folder / "report.csv").read_text()))
    return [tuple(row[column] for column in columns) for row in rows]


def test_seeds_and_orders_at_any_depth_form_one_row(tmp_path, capsys):
    write_run(tmp_path / "a", (8, 4))
    write_run(tmp_path / "b/c/d", (8, 6), seed=1, train__checkpoint_seconds=5)
    write_run(tmp_path / "e", (8, 8), scenario__class_order="random", data="shuffled")
    columns = "label", "runs", "accuracy", "accuracy_std", "base_accuracy", "new_accuracy", "train_seconds"
    assert report(tmp_path, *columns) == [("fact", "3", "70", "10", "80", "60", "3")]
    assert re.search(r"fact +3 +70.0 ± 10.0 +75.0 ± 5.0 .* 3.0 s +272 k +1.1 MB\n", capsys.readouterr().out)
    assert r"70.0 $\pm$ 10.0" in (tmp_path / "report.tex").read_text()
    assert "| fact   | 80.0 ± 0.0 | 70.0 ± 10.0 |" in (tmp_path / "report.md").read_text()
    assert "c2 → c0</td><td>40.0%" in (tmp_path / "report.html").read_text()


def test_a_run_counts_once_however_it_is_reached(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "runs/a")
    (tmp_path / "runs/loop").symlink_to(tmp_path / "runs")
    (tmp_path / "runs/config.json").write_text('{"architecture": "resnet18"}')
    assert main(["report", "runs", "runs/a"]) == 0
    assert ",fact,fact,1," in (tmp_path / "report/report.csv").read_text()


def test_labels_give_what_sets_a_row_apart(tmp_path):
    write_run(tmp_path / "a", (9, 9))
    write_run(tmp_path / "b", (8, 8), method__gamma=0.5)
    write_run(tmp_path / "c", (7, 7), model__views=8)
    write_run(tmp_path / "d", (6, 6), method__name="my_file.py:Mine", model__backbone="resnet50")
    labels = ["fact", "fact (gamma=0.5)", "fact (8 test views)", "my_file.py:Mine (backbone=resnet50)"]
    assert report(tmp_path, "label") == [(label,) for label in labels]


@pytest.mark.parametrize(
    ("other", "runs"),
    [
        ({"data__source": "moved", "seed": 1}, ["2"]),
        ({"data": "b", "seed": 1}, ["2"]),
        ({"data": "b"}, ["1", "1"]),
        ({"data": "b", "seed": 1, "data__source": "other"}, ["1", "1"]),
        ({"data": "b", "seed": 1, "data__dir": "other"}, ["1", "1"]),
        ({"seed": 1, "names": list("wxyz")}, ["1", "1"]),
        ({"seed": 1, "scenario__shots": 1}, ["1", "1"]),
        ({"scenario__validation": 0.1}, ["1", "1"]),
    ],
)
def test_other_data_or_scenarios_get_their_own_section(tmp_path, other, runs):
    write_run(tmp_path / "a")
    write_run(tmp_path / "b", **other)
    assert list(dict(report(tmp_path, "benchmark", "runs")).values()) == runs


def test_unfinished_runs_are_listed_and_not_averaged(tmp_path, capsys):
    write_run(tmp_path / "whole")
    config, results = write_run(tmp_path / "half", done=1, seed=1)
    write_run(tmp_path / "begun", seed=2)
    (tmp_path / "begun/results.json").unlink()
    assert report(tmp_path, "runs", "accuracy") == [("1", "60")]
    assert re.search(r"begun +fact +0\n.*half +fact +1 of 2\n", capsys.readouterr().out)
    assert report(tmp_path / "half") == []
    assert "Unfinished: these are the scores after 1 of 2 tasks." in run_page(config, results)


@pytest.mark.parametrize(
    ("settings", "label", "published"),
    [
        ({}, "fact", "52.1"),
        ({"train__base_epochs": 2}, "fact", ""),
        ({"scenario__class_order": "random"}, "fact", ""),
        ({"model__views": 2}, "fact (2 test views)", ""),
        ({"scenario__validation": 0.1}, "fact (validation)", ""),
    ],
)
def test_the_published_figure_needs_the_papers_protocol(tmp_path, settings, label, published):
    html = run_page(*write_run(tmp_path / "run", config="fact_cifar100", **settings))
    assert report(tmp_path, "label", "published") == [(label, published)]
    assert label in html
    assert ("52.1 (FACT)" in html) == bool(published)


def test_another_methods_figure_is_labelled_so(tmp_path):
    html = run_page(*write_run(tmp_path / "run", config="fact_cub", method__name="multilayer"))
    assert "62.5 (SAVC)" in html
    assert "last accuracy (another method, for comparison)" in html


def test_a_repeated_seed_is_pointed_out(tmp_path, capsys):
    write_run(tmp_path / "a")
    write_run(tmp_path / "copy")
    assert report(tmp_path, "runs") == [("2",)]
    assert "repeat a seed" in capsys.readouterr().out


def test_users_text_is_escaped(tmp_path):
    names = ["<b>x</b>", "a|b\nc", r"50%_\&", "*d*"]
    write_run(tmp_path / "<i>", names=names, data__source="/data/=1+<u>\x1b", method__name="@a_b.py:M")
    assert report(tmp_path, "benchmark", "label") == [("'=1+<u> : 2 × 2 classes, 5-shot", "'@a_b.py:M")]
    html = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in html
    assert not re.search("<[biu]>|https?:|<script", html)
    assert r"| \<b\>x\</b\> | a\|b c | 50%\_\\\& | \*d\* |" in (tmp_path / "report.md").read_text()
    assert r"a\textbar{}b c & 50\%\_\textbackslash{}\& & {*}d{*}" in (tmp_path / "report.tex").read_text()
    assert "=1+<u> :" in "".join(ElementTree.parse(tmp_path / "accuracy.svg").getroot().itertext())


def test_the_plot_puts_accuracies_on_their_grid_lines(tmp_path):
    write_run(tmp_path / "run", (8, 4))
    report(tmp_path)
    svg = (tmp_path / "accuracy.svg").read_text()
    heights = {text: y for y, text in re.findall(r'y="([\d.]+)" dy="4" text-anchor="end">(\d+)', svg)}
    assert re.findall(r'cy="([\d.]+)"', svg) == [heights["80"], heights["60"]]


def test_many_classes_are_drawn_as_a_picture(tmp_path):
    html = run_page(*write_run(tmp_path / "run", (10, 0), sizes=(300, 200)))
    picture = Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', html)[1])))
    expected = np.zeros((250, 250))
    expected[range(150), range(150)] = expected[150:, 0] = 255
    np.testing.assert_array_equal(np.array(picture.convert("RGBA"))[..., 3], expected)
    assert len(html) < 80_000


def test_a_single_task_has_no_new_classes(tmp_path):
    write_run(tmp_path / "run", (10, 10), sizes=(3,))
    assert report(tmp_path, "accuracy", "new_accuracy") == [("100", "")]


@pytest.mark.parametrize("name", FILES)
def test_only_a_reports_files_are_replaced(tmp_path, capsys, name):
    write_run(tmp_path / "run")
    assert report(tmp_path, "runs") == report(tmp_path, "runs")
    (tmp_path / name).write_text("mine")
    assert main(["report", str(tmp_path)]) == 2
    assert f"{name} is not from jcil report" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


def test_mistakes_are_explained(tmp_path, capsys):
    def complaint(*arguments):
        assert main(["report", *map(str, arguments)]) == 2
        return capsys.readouterr().err

    assert "There is no run in" in complaint(tmp_path)
    assert "There is no folder" in complaint(tmp_path / "missing")
    write_run(run := tmp_path / "run")
    assert "is a file" in complaint(run, "--output", run / "config.json")
    (run / "config.json").write_text("{")
    assert "config.json is damaged" in complaint(run)
    write_run(run := tmp_path / "other")
    (run / "results.json").write_text('{"format": 1}')
    assert "results.json is damaged" in complaint(run)


def test_runs_in_a_bucket(bucket):
    write_run(epath.Path("gs://bucket/sweep/a/0"))
    assert report(epath.Path("gs://bucket/sweep"), "accuracy") == [("60",)]


def test_jax_is_not_loaded(tmp_path):
    write_run(tmp_path / "run")
    program = "import sys; from jcil.cli import main; sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, "report", tmp_path], check=True)
    assert sorted(path.name for path in tmp_path.glob("*.*")) == FILES


def test_methods_by_benchmarks_with_the_best_in_bold(tmp_path):
    write_run(tmp_path / "a", (8, 4), data__source="one")
    write_run(tmp_path / "b", (8, 8), data__source="one", config="prototype_digits")
    write_run(tmp_path / "c", (9, 9), data__source="two", data="b")
    report(tmp_path)
    lines = [re.sub(" +", " ", line) for line in (tmp_path / "report.md").read_text().splitlines()]
    assert "| prototype | **80.0** | – |" in lines and "| fact | 60.0 | **90.0** |" in lines
    assert r"\textbf{90.0}" in (tmp_path / "report.tex").read_text()
