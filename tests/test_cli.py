import subprocess
import sys

HELP = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "cv2", "rich"]))
from weftline.cli import main
main()
"""


def test_help_lists_every_package_without_loading_the_libraries():
    shown = subprocess.run([sys.executable, "-c", HELP, "--help"], capture_output=True, text=True)
    assert shown.stderr == ""
    assert {"scan", "run", "train"} <= set(shown.stdout.split())


def test_an_unknown_command_is_bad_input(weftline):
    refused = weftline("scna")
    assert refused.returncode == 2 and "No such command" in refused.stderr
