"""Without git's history, the test of earlier releases says what it lacks."""

import shutil
import subprocess
from pathlib import Path


def test_a_copy_without_history_is_told_so(tmp_path):
    copy = shutil.copytree(Path(__file__).parent, tmp_path / "tests/releases")
    result = subprocess.run(
        [copy / "make_releases", tmp_path / "built"], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "git's history, which this copy lacks" in result.stderr
    assert not (tmp_path / "built").exists()
