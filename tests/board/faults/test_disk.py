"""A running station on a real disk that fills up, and on a damaged state folder."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

pytestmark = [pytest.mark.faults, pytest.mark.mqtt]


def test_a_full_disk_raises_an_alarm_and_sorting_and_reporting_go_on(write_config, mosquitto, absent, tmp_path):
    (state := tmp_path / "state").mkdir()
    mount = f'mount -t tmpfs -o size=4m none {state} && exec "$@"'
    on_small_disk = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"]), "sh", "-c", mount, "-"]
    if refusal := subprocess.run([*on_small_disk, "true"], capture_output=True, text=True).stderr:
        absent(f"cannot mount a small disk: {refusal}")
    path = write_config({"kind": "simulated", "line_rate_hz": 600}, mqtt={"url": mosquitto.url})
    subscriber = mosquitto.subscriber()
    command = [*on_small_disk, sys.executable, "-m", "weftline", "run", path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as station:
        try:
            subscriber.wait("piece")
            filler = Path(f"/proc/{station.pid}/root{state}/filler")
            with suppress(OSError):
                filler.write_bytes(bytes(8 << 20))
            assert "disk is full" in subscriber.wait("alarm", name="outbox", active=True)[0]["message"]
            subscriber.wait("piece", len(subscriber.on("piece")) + 3)
            assert subscriber.ask("line-3", "status")["data"]["state"] == "sorting"
            filler.unlink()
            subscriber.wait("alarm", name="outbox", active=False)
            subscriber.wait("piece", len(subscriber.on("piece")) + 1)
        finally:
            station.terminate()
        assert "Traceback" not in station.stderr.read()
    numbers = list(dict.fromkeys(int(piece["id"].partition("-")[2]) for piece in subscriber.on("piece")))
    assert numbers == list(range(1, len(numbers) + 1)) and station.returncode == 0


def test_damaged_files_raise_alarms_and_sorting_goes_on(hosted, write_config, busy_belt, mosquitto, tmp_path):
    (tmp_path / "state").mkdir()
    for name in ("outbox.db", "bales.json", "log.txt", "review.jsonl", "../station.history", "../station.changes"):
        (tmp_path / "state" / name).write_bytes(b"\xffjunk\0" * 5000)
    subscriber = mosquitto.subscriber()
    host = hosted(write_config(busy_belt, mqtt={"url": mosquitto.url}))
    assert subscriber.wait("piece", 5)[0]["id"].endswith("-1")
    for name in ("outbox_damaged", "bales_lost"):
        subscriber.wait("alarm", name=name, active=True)
    assert host.changes.latest(5)[-1].change.startswith("runs config")
