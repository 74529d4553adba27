import shutil
import subprocess
import sys
import zipfile

import pytest

from jcil.config import shipped_configs
from tests.support import ROOT


@pytest.mark.skipif(not shutil.which("uv"), reason="builds with uv")
def test_the_wheel_holds_every_module_the_configs_and_the_command(tmp_path):
    source = tmp_path / "source"
    for name in ("jcil", "configs"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(["uv", "build", "--wheel", "--quiet", "--out-dir", tmp_path, source], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")

    modules = {path.relative_to(ROOT) for path in (ROOT / "jcil").rglob("*.py")}
    assert modules <= {path.relative_to(site) for path in site.rglob("*.py")}
    assert "jcil = jcil.cli:main" in next(site.glob("*.dist-info/entry_points.txt")).read_text()
    listing = "from jcil.config import shipped_configs; print(*shipped_configs().values(), sep='\\n')"
    found = subprocess.check_output([sys.executable, "-c", listing], cwd=site, text=True)
    assert found.splitlines() == [str(site / f"jcil/configs/{name}.py") for name in shipped_configs()]
