"""Wall time through each interface, start-up included, on a simulated input and on one ten times larger."""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from floor import machine  # isort: skip

import weftline
from weftline_board.console import client

WEFTLINE = [sys.executable, "-m", "weftline"]


def seconds(work: Callable[[], object], rounds: int = 3) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run(*words: object) -> None:
    subprocess.run([*WEFTLINE, *map(str, words)], check=True, capture_output=True)


def row(name: str, *times: float) -> None:
    ratio = f"{times[1] / times[0]:8.1f}" if len(times) > 1 else ""
    print(f"{name:40}" + "".join(f"{one:9.3f}" for one in times) + ratio, flush=True)


def files(folder: Path) -> None:
    belts, tables = [folder / "belt-8", folder / "belt-80"], [folder / "10000.csv", folder / "100000.csv"]
    for belt, table, scale in zip(belts, tables, (1, 10), strict=True):
        run("simulate", "belt", "--pieces", 8 * scale, "--out", belt)
        run("simulate", "table", "composition", "--specimens", 20 * scale, "--spectra", 100, "--out", table)
    row("weftline --help", seconds(lambda: run("--help"), 9))
    for name, inputs, work in [
        ("scan, 8 and 80 pieces", belts, lambda belt: run("scan", belt)),
        ("scan --report", belts, lambda belt: run("scan", belt, "--report", folder / "report.html")),
        ("weftline.scan", belts, lambda belt: list(weftline.scan(belt))),
        ("inspect", belts, lambda belt: run("inspect", belt)),
        ("sample", belts, lambda belt: run("sample", belt, "--out", folder / "sampled.csv")),
        ("identify, 10,000 and 100,000 rows", tables, lambda table: run("identify", table)),
        ("weftline.identify", tables, weftline.identify),
        ("evaluate", tables, lambda table: run("evaluate", "starter", table)),
    ]:
        row(name, *(seconds(lambda one=one, work=work: work(one)) for one in inputs))


def station(folder: Path, parts: ExitStack) -> None:
    def start(*command: object) -> subprocess.Popen:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        parts.enter_context(process)
        parts.callback(process.terminate)
        return process

    def get(path: str) -> None:
        browser = HTTPConnection(page)
        browser.request("GET", path)
        reply = browser.getresponse()
        assert reply.status == 200, reply.read()
        reply.read()

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, config = f"mqtt://127.0.0.1:{port}", folder / "station.toml"
    config.write_text(f'name = "bench"\n[source]\nkind = "simulated"\nline_rate_hz = 670\n[mqtt]\nurl = "{url}"\n')
    start("/usr/sbin/mosquitto", "-p", port)
    start(*WEFTLINE, "run", config)
    options = ["--broker", url, "--port", 0, "--labels", folder / "labels.db", "--captures", folder, "--json"]
    page = urlsplit(json.loads(start(*WEFTLINE, "monitor", *options).stdout.readline())["address"]).netloc
    time.sleep(10)
    row("console: status, while sorting", seconds(lambda: client.ask(config, "status", 10), 21))
    row("fleet send: status", seconds(lambda: run("fleet", "send", "--broker", url, "bench", "status")))
    row("page: the live view's request", seconds(lambda: get("/api/live"), 21))
    captures = (f"/api/capture?name={name}/capture/{name}.hdr" for name in ("belt-8", "belt-80"))
    row("page: open a capture", *(seconds(lambda path=path: get(path), 1) for path in captures))


def main() -> None:
    print(f"{machine()}\n\n{'seconds':40}{'small':>9}{'x 10':>9}{'ratio':>8}")
    with ExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory()))
        files(folder)
        station(folder, parts)


if __name__ == "__main__":
    main()
