"""Downloads from a server on this machine, and the unpacking of archives."""

import functools
import hashlib
import http.server
import io
import json
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from jcil import __version__, run_experiment
from jcil.cli import main
from jcil.data.datasets import cch5000, cifar, ham10000, read_source, shots
from jcil.data.datasets.download import Download, unpack
from jcil.errors import UserError
from tests import layouts
from tests.support import FROZEN

SMALL = {"classes": 5, "train": 4, "test": 1}


@pytest.fixture
def url(tmp_path):
    """The address at which `tmp_path/public` is served."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "public")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def sha256(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def pack(folder, kind):
    """Replaces a folder with an archive of it."""
    archive = shutil.make_archive(str(folder), kind, folder.parent, folder.name)
    shutil.rmtree(folder)
    return Path(archive)


def test_a_set_and_its_shots_are_downloaded_once(tmp_path, url, monkeypatch):
    public = tmp_path / "public"
    layouts.write_cifar100(public, **SMALL)
    archive = pack(public / "cifar-100-python", "gztar")
    monkeypatch.setattr(cifar, "CIFAR100", Download(f"{url}/{archive.name}", f"sha256:{sha256(archive)}"))
    monkeypatch.setattr(shots, "INDEX_URL", f"{url}/index_list")
    monkeypatch.setitem(shots.SHA256, "cifar100/session_2.txt", sha256(public / "index_list/cifar100/session_2.txt"))
    for _ in range(2):
        source = read_source("cifar100", tmp_path / "new/data", 0)
        assert source.standard_shots().tolist() == [3, 8, 13, 18, 4, 9, 14, 19]
        shutil.rmtree(public, ignore_errors=True)


def test_cch5000_gets_the_authors_split_and_a_run_records_if_it_could_not(tmp_path, url, monkeypatch, caplog):
    layouts.write_cch5000(tmp_path / "public", **SMALL, lists=True)
    layouts.write_cch5000(data := tmp_path / "data", **SMALL)
    monkeypatch.setattr(
        cch5000, "SHA256", {name: sha256(tmp_path / "public/cch5000" / name) for name in cch5000.SHA256}
    )
    seeded = read_source("cch5000_seeded", data, 0).test.images.tolist()

    monkeypatch.setattr(cch5000, "LISTS_URL", f"{url}/gone")
    assert read_source("cch5000", data, 0).test.images.tolist() == seeded
    assert "draws its split from the seed" in caplog.text
    run_experiment(FROZEN | {"data.source": "cch5000", "data.dir": data}, tmp_path / "run", verbose=False)
    assert json.loads((tmp_path / "run/config.json").read_text())["data"]["source"] == "cch5000_seeded"

    monkeypatch.setattr(cch5000, "LISTS_URL", f"{url}/cch5000")
    assert {Path(path).name[0] for path in read_source("cch5000", data, 0).test.images} == {"4"}
    assert read_source("cch5000_seeded", data, 0).test.images.tolist() == seeded


def test_only_the_missing_part_of_ham10000_is_downloaded(tmp_path, url, monkeypatch):
    layouts.write_ham10000(tmp_path, **SMALL)
    part = tmp_path / "ham10000/HAM10000_images_part_2"
    archive = shutil.make_archive(str(tmp_path / "public/2"), "zip", part)  # It has no top folder.
    shutil.rmtree(part)
    second = Download(f"{url}/2.zip", f"sha256:{sha256(archive)}", f"{part.name}.zip")
    monkeypatch.setattr(ham10000, "PARTS", (ham10000.PARTS[0], second))
    assert len(read_source("ham10000", tmp_path, 0).train.images) == 20


@pytest.mark.parametrize(("name", "cause"), [("a.zip", "wrong checksum"), ("gone.zip", "HTTP 404")])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(tmp_path, url, name, cause):
    layouts.write_lines(tmp_path / "public/a.zip", ["Please sign in"])
    with pytest.raises(UserError, match=rf"{url}/{name} \({cause}\).\n.* {tmp_path}/data/{name}"):
        Download(f"{url}/{name}", f"sha256:{'0' * 64}").unpacked(tmp_path / "data", "a")
    assert not any((tmp_path / "data").iterdir())


@pytest.mark.parametrize(
    ("name", "folder", "kind"),
    [
        ("tiny_imagenet", "tiny-imagenet-200", "zip"),
        ("mini_imagenet", "miniimagenet", "tar"),
        ("cch5000_seeded", "Kather_texture_2016_image_tiles_5000", "zip"),
    ],
)
def test_the_users_own_archive_is_used(tmp_path, name, folder, kind):
    layouts.WRITERS[name](tmp_path, **SMALL)
    pack(tmp_path / folder, kind)
    assert len(read_source(name, tmp_path, 0).train.images) == 20


def test_half_an_extraction_never_passes_for_the_data_set(tmp_path):
    layouts.write_cifar100(tmp_path, **SMALL)
    archive = pack(tmp_path / "cifar-100-python", "gztar")
    whole = archive.read_bytes()
    archive.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(UserError, match=r"tar\.gz is damaged"):
        read_source("cifar100", tmp_path, 0)
    assert not (tmp_path / "cifar-100-python").exists()

    archive.write_bytes(whole)
    layouts.write_lines(tmp_path / ".cifar-100-python.partial/cifar-100-python/left_by_a_kill", [])
    with ThreadPoolExecutor(3) as pool:
        (folder,) = set(pool.map(unpack, [archive] * 3, [tmp_path / "cifar-100-python"] * 3))
    assert sorted(path.name for path in folder.iterdir()) == ["meta", "test", "train"]


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../outside"), io.BytesIO())
    with pytest.raises(UserError, match="unsafe"):
        unpack(tmp_path / "a.tar", tmp_path / "a")
    assert not (tmp_path / "outside").exists()


@pytest.mark.parametrize(("refusals", "status"), [(3, 2), (4, 75)])
def test_a_busy_server_is_tried_again_with_a_limit(refusals, status, tmp_path, monkeypatch, capsys):
    agents = []

    class Busy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            agents.append(self.headers["User-Agent"])
            self.send_response(200 if len(agents) > refusals else 429)
            self.end_headers()

    monkeypatch.setattr("jcil.data.datasets.download._PAUSES", (0, 0, 0, None))
    with http.server.HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/empty.tar"
        monkeypatch.setattr(cifar, "CIFAR100", Download(address, f"sha256:{hashlib.sha256().hexdigest()}"))
        flags = [f"--config.data.dir={tmp_path}/data", f"--workdir={tmp_path}/run"]
        assert main(["train", "--config=fact_cifar100", *flags]) == status
        server.shutdown()
    assert agents == [f"jcil/{__version__}"] * 4
    if status == 75:
        assert "HTTP 429" in capsys.readouterr().err
    else:  # It came, and is no archive.
        assert (tmp_path / "data/empty.tar").stat().st_mode & 0o777 == (tmp_path / "data").stat().st_mode & 0o666
