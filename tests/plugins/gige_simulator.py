"""`weftline simulate camera` as a fixture, for tests marked `camera`."""

import ctypes.util
import json
import subprocess
import sys

import pytest


class Simulator:
    def __init__(self, arguments, folder):
        command = [sys.executable, "-m", "weftline", "simulate", "camera", "--json", *map(str, arguments)]
        self.process = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.source = json.loads(self.process.stdout.readline())["source"]

    def ask(self, order):
        print(order, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def tell(self, order):
        """Returns when the order holds. Lines that were sent before it may still be on their way."""
        reply = self.ask(order)
        assert reply["ok"], reply["message"]

    def stop(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def aravis_on_loopback(only_loopback, absent):
    if not ctypes.util.find_library("aravis-0.8"):
        absent("Aravis is not installed: apt install libaravis-0.8-0")


@pytest.fixture
def gige_simulator(aravis_on_loopback, tmp_path):
    """Call it with the command's arguments. The result has `source`, a [source] table, and `tell(order)`."""
    started = []

    def start(*arguments):
        started.append(Simulator(arguments, tmp_path))
        return started[-1]

    yield start
    for simulator in started:
        if simulator.process.returncode is None:
            simulator.stop()
