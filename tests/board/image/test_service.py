import shutil
import subprocess
import sys
from pathlib import Path

BOARD = Path(__file__).resolve().parents[3] / "board"


def test_systemd_accepts_the_unit(tmp_path, absent):
    if not shutil.which("systemd-analyze"):
        absent("systemd is not installed")
    unit = tmp_path / "weftline.service"
    unit.write_text((BOARD / unit.name).read_text().replace("/opt/weftline/bin/weftline", sys.executable))
    run = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
