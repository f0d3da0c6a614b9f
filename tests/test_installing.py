"""What AFSS tells people to install, and with which Python."""

import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from tests.support import ROOT


@pytest.mark.parametrize(("minor", "is_supported"), [(10, False), (14, True), (15, False)])
def test_a_python_without_ray_is_refused_at_once(tmp_path, minor, is_supported):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (f"3.{minor}.0" in SpecifierSet(project["requires-python"])) == is_supported
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    python = tmp_path / "python"
    python.write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = (3, {minor}, 0)\n"
        "exec(sys.argv[2]) if sys.argv[1] == '-c' else sys.exit('went on to install')\n"
    )
    python.chmod(0o755)
    command = ["env", f"PYTHON={python}", tmp_path / "scripts" / "setup"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ("went on to install" if is_supported else "needs Python 3.11 to 3.14") in done.stderr
