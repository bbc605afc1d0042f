"""Runs each test marked `camera`, with its fixtures, in a network namespace that has only `lo`.

GigE Vision discovery broadcasts on every interface, and a camera's port number is fixed.
"""

import os
import socket
import subprocess
import sys

import pytest

UNSHARE = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"])]
ISOLATED = [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def inside():
    return os.environ.get("WEFTLINE_ONLY_LOOPBACK") == "1" and [name for _, name in socket.if_nameindex()] == ["lo"]


@pytest.fixture
def only_loopback():
    assert inside(), "mark this test `camera`"


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if "WEFTLINE_ONLY_LOOPBACK" not in os.environ:
        items[:] = [_stand_in(item) if item.get_closest_marker("camera") else item for item in items]
    elif not inside():
        raise pytest.UsageError("WEFTLINE_ONLY_LOOPBACK is set, but this namespace has more interfaces than lo")


def _stand_in(item):
    def run_isolated(absent):
        refusal = subprocess.run(["env", *ISOLATED, "true"], capture_output=True, text=True)
        if refusal.returncode:
            absent(f"cannot make a network namespace: {refusal.stderr.strip()}")
        command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", item.nodeid]
        environment = os.environ | {"WEFTLINE_ONLY_LOOPBACK": "1"}
        run = subprocess.run(command, cwd=item.config.rootpath, env=environment, capture_output=True, text=True)
        if run.returncode:
            pytest.fail(run.stdout + run.stderr, pytrace=False)
        if "1 passed" not in run.stdout:
            pytest.skip(run.stdout.strip().splitlines()[-2])

    stand_in = pytest.Function.from_parent(item.parent, name=item.name, callobj=run_isolated)
    stand_in.own_markers.extend(mark for mark in item.own_markers if mark.name not in {"parametrize", "usefixtures"})
    return stand_in
