import numpy as np
import pytest

from jcil import Learner, UserError, run_experiment
from jcil.data.datasets import read_source
from jcil.data.files.listing import ReadingOptions
from jcil.data.scenario import Scenario
from jcil.data.source import Source, Split
from tests import layouts
from tests.support import FROZEN


def numbered(classes, count=20):
    """Each image's one pixel is its row."""
    split = Split(np.arange(classes * count, dtype=np.uint8).reshape(-1, 1, 1), np.arange(classes).repeat(count))
    return Source(tuple(map(str, range(classes))), split, split)


def counts(tasks):
    return [np.bincount(task.train.labels, minlength=6).tolist() for task in tasks]


def test_pycils_order():
    (task, *_) = Scenario(class_order="pycil").tasks(numbered(100, 1), seed=5)
    assert task.classes[:4] == ("68", "56", "78", "8")


def test_uneven_tasks():
    assert [len(task.classes) for task in Scenario(task_sizes=(2, 1, 3)).tasks(numbered(6), 0)] == [2, 1, 3]
    with pytest.raises(UserError, match="adds up to 5, not the 6 classes"):
        Scenario(task_sizes=(2, 3)).tasks(numbered(6), 0)


def test_recurring_classes():
    tasks = Scenario(2, 2, recurring=0.2).tasks(numbered(6), 0)
    assert counts(tasks) == [[16, 16, 0, 0, 0, 0], [2, 2, 16, 16, 0, 0], [2, 2, 4, 4, 20, 20]]
    assert [task.new_classes for task in tasks] == [task.classes for task in tasks]


def test_blurry_boundaries():
    tasks = Scenario(2, 2, blur=0.2).tasks(numbered(6), 0)
    assert counts(tasks) == [[18, 18, 2, 2, 0, 0], [2, 2, 16, 16, 2, 2], [0, 0, 2, 2, 18, 18]]
    assert [task.new_classes for task in tasks] == [("0", "1", "2", "3"), ("4", "5"), ()]
    with pytest.raises(UserError, match="would keep none"):
        Scenario(2, 2, blur=1.0).tasks(numbered(6), 0)


@pytest.mark.parametrize("seed", range(5))
def test_every_image_comes_once(seed):
    blur, recurring = np.random.default_rng(seed).uniform(0, 0.4, 2)
    tasks = Scenario(task_sizes=(3, 1, 2, 2), class_order="random", blur=blur, recurring=recurring).tasks(
        numbered(8), seed
    )
    assert sorted(np.concatenate([task.train.images.ravel() for task in tasks])) == list(range(160))


@pytest.fixture
def sites(tmp_path):
    rows = ["path;label;Site"]
    for number, (site, look) in enumerate([("north", 0), ("north", 1), ("south", 0), ("south", 1)]):
        for index in range(10):
            path = layouts.write_image(
                tmp_path / "images" / site / f"c{look}" / f"{index}.png", look, 10 * number + index
            )
            rows.append(f"{path.relative_to(tmp_path)};c{look};{site.title() if index % 2 else site}")
    layouts.write_lines(tmp_path / "table.csv", rows)
    return tmp_path


@pytest.mark.parametrize(
    ("place", "options"),
    [("images", ReadingOptions(class_level=2)), ("table.csv", ReadingOptions(domain_column="site"))],
)
def test_domains(sites, place, options):
    source = read_source(str(sites / place), None, 0, options)
    tasks = Scenario(domains=("South", "north")).tasks(source, 0)
    for task, site, domain in zip(tasks, ["south", "north"], [0, 1], strict=True):
        assert all(site in path for path in [*task.train.images, *task.test.images])
        assert len(task.train) + len(task.test) == 20
        assert set(task.train.domains) == {domain}
    assert [task.new_classes for task in tasks] == [("c0", "c1"), ()]
    with pytest.raises(UserError, match="nort, which is no domain"):
        Scenario(domains=("nort",)).tasks(source, 0)


def test_domains_need_naming(sites):
    with pytest.raises(UserError, match="needs each image's domain"):
        Scenario(domains="all").tasks(read_source(str(sites / "table.csv"), None, 0), 0)
    with pytest.raises(UserError, match="no column named place"):
        read_source(str(sites / "table.csv"), None, 0, ReadingOptions(domain_column="place"))


def test_a_blurry_run_keeps_each_tasks_model_and_its_ledger(tmp_path):
    settings = FROZEN | {"scenario.blur": 0.1, "train.keep_models": True}
    results = run_experiment(settings, tmp_path)
    assert results["tasks"][-1]["top5_accuracy"] > results["tasks"][-1]["accuracy"]
    assert results["tasks"][0]["trainable_parameters"] == 0
    first, *_, last = (Learner.load(tmp_path / f"models/task{task}") for task in range(3))
    assert (len(first.classes), len(last.classes)) == (8, 10)
    assert last.history() == Learner.load(tmp_path / "model").history() and len(last.history()[2]) == 4
