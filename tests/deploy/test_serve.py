import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import requests

from jcil import Learner, Model
from jcil.cli import main
from tests import layouts
from tests.support import PROBE, write_classes

JCIL = [sys.executable, "-c", "import sys, jcil.cli; sys.exit(jcil.cli.main())"]
MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def serving(model, *flags):
    with subprocess.Popen([*JCIL, "serve", model, "--port=0", *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line)))
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    learner, folder = Learner(PROBE), tmp_path_factory.mktemp("served")
    learner.learn(write_classes(folder / "images", {"cat": 0, "dog": 1}))
    learner.rename("dog", MARKUP)
    learner.save(folder / "model")
    return folder / "model"


@pytest.fixture(scope="module")
def url(model):
    with serving(model, "--max-upload=0.1") as url:
        yield url


@pytest.fixture
def photos(tmp_path):
    return [layouts.write_image(tmp_path / f"{look}.png", look, 50, 30).read_bytes() for look in range(3)]


def test_answers_are_the_models(url, model, photos):
    assert url.startswith("http://127.0.0.1:")
    files = [("image", pair) for pair in [("a.png", photos[0]), ("b.png", b"text"), ("c.png", photos[1])]]
    first, broken, last = requests.post(f"{url}/predict", files=files).json()["predictions"]
    assert (first["name"], first["label"], last["label"], set(broken)) == ("a.png", "cat", MARKUP, {"name", "error"})
    (alone,) = requests.post(f"{url}/predict?max_novelty=0.5", photos[2]).json()["predictions"]
    wanted = Model.load(model)
    assert alone["label"] is None
    assert alone["novelty"] == pytest.approx(wanted.novelty(photos[2:])[0], abs=1e-4)
    confidences = [each["confidence"] for each in alone["top"]]
    np.testing.assert_allclose(confidences, np.sort(wanted.predict_proba(photos[2:])[0])[::-1], atol=1e-4)
    assert requests.get(f"{url}/classes").json()["classes"] == ["cat", MARKUP]


def test_bad_requests_get_a_reason_and_do_no_harm(url, photos, tmp_path):
    path = str(tmp_path / "0.png")
    for status, query, arguments in [
        (400, "", {"data": b""}),
        (400, "", {"data": path}),
        (400, "", {"json": {"path": path}}),
        (400, "", {"files": {"image": (None, path)}}),
        (400, "", {"data": b"--", "headers": {"content-type": "multipart/form-data"}}),
        (400, "", {"data": b"junk", "headers": {"content-type": "multipart/form-data; boundary=x"}}),
        (400, f"?path={path}", {"data": photos[0]}),
        (400, "?top=0", {"data": photos[0]}),
        (413, "", {"data": bytes(100_001)}),
        (413, "", {"data": iter([bytes(60_000)] * 2)}),
    ]:
        answer = requests.post(f"{url}/predict{query}", **arguments)
        assert (answer.status_code, set(answer.json())) == (status, {"error"}), arguments
    assert requests.post(f"{url}/learn", photos[0]).status_code == 404
    assert requests.get(f"{url}/classes", headers={"Host": "elsewhere.test"}).status_code == 400
    assert requests.post(f"{url}/predict", photos[0]).ok


def test_32_clients_lose_nothing_while_a_class_is_learned(model, photos, tmp_path):
    model, has_switched = shutil.copytree(model, tmp_path / "model"), threading.Event()

    def client(number):
        versions, deadline = [], time.monotonic() + 120
        with requests.Session() as session:
            while len(set(versions)) < 2 and time.monotonic() < deadline:
                answer = session.post(f"{url}/predict", photos[number % 2]).json()
                assert answer["predictions"][0]["label"] == ["cat", MARKUP][number % 2]
                versions.append(answer["version"])
                has_switched.wait(0.2)
        return versions

    with serving(model) as url, ThreadPoolExecutor(32) as pool:
        clients = pool.map(client, range(32))
        subprocess.run([*JCIL, "learn", model, write_classes(tmp_path / "later", {"emu": 2})], check=True)
        assert {len(set(versions)) for versions in clients} == {2}
        health = requests.get(f"{url}/health").json()
        assert health["images"] > health["batches"]
        shutil.rmtree(model)
        time.sleep(1)
        assert requests.post(f"{url}/predict", photos[2]).json()["predictions"][0]["label"] == "emu"


def test_mistakes_at_the_start(model, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", str(model), f"--port={taken.getsockname()[1]}"]) == 2
    assert "Choose another --host or --port" in capsys.readouterr().err
    assert main(["serve", str(tmp_path), "--port=0"]) == 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_labels_a_chosen_image(url, photos, tmp_path):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        page.set_input_files("input", tmp_path / "1.png")
        assert page.locator("p:has(meter)").first.inner_text().endswith(MARKUP)
        assert page.locator("img").count() == 1
