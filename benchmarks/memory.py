"""Peak resident memory and wall time of `scan` and of the station, on a simulated capture and one ten times longer."""

import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import weftline
from weftline.capture.writer import LumoWriter
from weftline.simulated.belt import SimulatedBelt


def peak_mb(*arguments: object) -> float:
    """Read from /proc while the command runs: getrusage would count this process's memory too."""
    process = subprocess.Popen(
        [sys.executable, "-m", "weftline", *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    peak_kb = 0
    while process.poll() is None:
        with suppress(OSError, TypeError):  # it has just ended
            peak_kb = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
        time.sleep(0.005)
    assert process.returncode == 0, arguments
    return peak_kb * 1024 / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        port = free_port()
        broker = subprocess.Popen(["/usr/sbin/mosquitto", "-p", str(port)], stderr=subprocess.DEVNULL)  # on loopback
        try:
            for pieces in (8, 88):
                belt, folder = SimulatedBelt.of_textiles(weftline.Model.load(), pieces), Path(scratch, f"belt{pieces}")
                with LumoWriter(folder, belt.wavelengths_nm, belt.references) as writer:
                    for lines in belt:
                        writer.write(lines.values)
                config = folder / "station.toml"
                config.write_text(
                    'name = "memory"\nstate_dir = "state"\n[source]\nkind = "capture"\npath = "."\n'
                    f'[mqtt]\nurl = "mqtt://127.0.0.1:{port}"\n'
                )
                for command in (("scan", folder), ("run", config)):
                    start = time.perf_counter()
                    peak = peak_mb(*command)
                    print(f"{command[0]:5}{writer.lines:7,} lines {peak:6.1f} MB {time.perf_counter() - start:6.2f} s")
        finally:
            broker.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


if __name__ == "__main__":
    main()
