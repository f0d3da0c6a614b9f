"""What AFSS tells people to install, and with which Python."""

import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from tests.support import ROOT, require

# The name as a requirement: neither part of a path nor followed by "@ URL".
BY_NAME = re.compile(
    r"\b(?:(?:pip3?|pipx|uv tool|uv|poetry) (?:install|add|run)|uvx)(?:\s+-[\w-]+)*\s+['\"]?afss"
    r"(?![\w./-])(?!(?:\[[^\]]*\])?\s*@)"
    r"|(?<![\w./-])afss\[[a-z,]+\](?!\s*@)"
)


def test_nothing_hints_at_installing_afss_by_name():
    """No package of that name is ours, and anyone could publish one."""
    require((ROOT / ".git").exists(), "a git checkout")
    command = ["git", "grep", "-I", "-n", "afss", "--", ".", ":!tests/test_installing.py"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    assert [line for line in lines if BY_NAME.search(line)] == []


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
