"""What pictures cost a station: its CPU time for each line while the page is watched, over the same unwatched.

The station runs in this process, with Mosquitto and `weftline monitor` beside it. Its simulated lines come from
memory, so it has no camera's work to hide the pictures behind. Watched and unwatched spells take turns.

A shared machine's speed changes from spell to spell. The last column is free of that, since it counts in the belt
thread's CPU time, not in lines; but it cannot see pictures slowing that thread.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from floor import machine  # isort: skip

import numpy as np
import tomlkit
from belt import STARTER, Recording, scattered

from weftline.simulated.belt import SimulatedBelt
from weftline.simulated.camera import SimulatedCamera
from weftline_board.host import Host

_SETTLE_S = 4.0  # for the monitor to notice that nobody watches any longer


class Rig:
    def __init__(self, parts: ExitStack, recording: Recording, rate: float) -> None:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory()))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        url, self.lines = f"mqtt://127.0.0.1:{port}", 0

        def start(*command: object) -> subprocess.Popen:
            process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
            parts.enter_context(process)
            parts.callback(process.terminate)
            return process

        def laps():
            self.belt_clock = time.pthread_getcpuclockid(threading.get_ident())
            for start in count(0, len(recording.lines)):
                for lines in recording.batches(8, start):
                    self.lines = lines.first
                    yield lines

        def feed_from_memory(station) -> None:
            assert np.array_equal(station.sensor.references.white, recording.references.white)
            station.sensor.source = laps()

        start("/usr/sbin/mosquitto", "-p", port)
        options = ["--broker", url, "--port", 0, "--labels", folder / "labels.db", "--json"]
        monitor = start(sys.executable, "-m", "weftline", "monitor", *options)
        self.page = urlsplit(json.loads(monitor.stdout.readline())["address"]).netloc
        config = {"name": "bench", "source": {"kind": "simulated", "line_rate_hz": rate}, "mqtt": {"url": url}}
        (folder / "station.toml").write_text(tomlkit.dumps(config))
        self.host = Host(folder / "station.toml")
        self.host.on_start.append(feed_from_memory)
        thread = threading.Thread(target=self.host.run)
        thread.start()
        parts.callback(thread.join)
        parts.callback(self.host.stop)

    def spend(self, seconds: float, watched: bool) -> tuple[float, float, int, int]:
        """The station's CPU for each line and over its belt's, its pieces and pictures. This thread is the browser."""
        station = self.host.station

        def counters() -> np.ndarray:
            cpu_s = time.process_time() - time.thread_time()
            belt_s = time.clock_gettime(self.belt_clock)
            return np.array([cpu_s, belt_s, self.lines, station.findings.count, station.pictures.sent])

        before = counters()
        for _ in range(int(seconds)):
            if watched:
                browser = HTTPConnection(self.page)
                browser.request("GET", "/api/live")
                browser.getresponse().read()
                browser.close()
            time.sleep(1)
        cpu_s, belt_s, lines, pieces, pictures = counters() - before
        return cpu_s / lines, cpu_s / belt_s, pieces, pictures


def report(name: str, recording: Recording, rate: float, options: argparse.Namespace) -> None:
    unwatched, watched = [], []
    with ExitStack() as parts:
        rig = Rig(parts, recording, rate)
        for _ in range(options.rounds):
            time.sleep(_SETTLE_S)
            rig.host.station.pictures.watch(0)
            time.sleep(0.5)
            unwatched.append(rig.spend(options.seconds, watched=False))
            rig.spend(2, watched=True)
            watched.append(rig.spend(options.seconds, watched=True))
    without, belts_without, _, stray = np.transpose(unwatched)
    within, belts_within, pieces, pictures = np.transpose(watched)
    assert not stray.any() and pictures.all(), (stray, pictures)
    ratios = within / without
    print(
        f"{name:26} {pieces.mean() / options.seconds:8.0f} {pictures.sum() / pieces.sum():9.0%} "
        f"{1e6 * np.median(without):9.0f} {np.median(ratios):6.3f}  {ratios.min():.3f} to {ratios.max():.3f}"
        f" {np.median(belts_within / belts_without):11.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=int, default=4, help="of each spell")
    options = parser.parse_args()
    print(f"{machine()}\nSimulated belts. The target is a ratio of at most 1.10.\n")
    print(f"{'':26} {'pieces/s':>8} {'pictured':>9} {'us a line':>9} {'ratio':>6}  {'range':14} by the belt")
    garments = Recording(SimulatedBelt.of_textiles(STARTER, 16))
    report("garments, 670 lines/s", garments, 670, options)
    report("garments, 6,700 lines/s", garments, 6700, options)
    report("fines, 670 lines/s", Recording(scattered(SimulatedCamera(), (24, 20), 16, 1000)), 670, options)


if __name__ == "__main__":
    main()
