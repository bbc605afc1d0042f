import subprocess
import sys

import numpy as np
import pytest

from weftline import InputError, Model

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


@pytest.mark.parametrize(
    ("words", "cause"), [("scna", "No such command"), ("scan", "Missing argument"), ("scan a --jsn", "--json")]
)
def test_a_wrong_command_line_is_told_in_two_lines(weftline, words, cause):
    refused = weftline(*words.split())
    assert (refused.returncode, refused.stdout, len(refused.stderr.splitlines())) == (2, "", 2)
    assert cause in refused.stderr


def test_the_starter_answers_to_its_name():
    assert Model.load("starter").id == Model.load().id


@pytest.mark.parametrize("scale", [100, 4000])
def test_arrays_of_percent_or_counts_are_refused(scale):
    with pytest.raises(InputError, match="from 0 to 1"):
        Model.load().identify(np.full(100, 0.6 * scale), np.linspace(950, 1720, 100))
