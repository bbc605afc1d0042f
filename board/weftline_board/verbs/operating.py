"""Commands that steer a station, and change its config."""

import shutil
import time

import msgspec

from weftline.errors import InputError
from weftline_board import config_file
from weftline_board.station import recording
from weftline_board.station.live import LiveBelt
from weftline_board.station.station import load_model
from weftline_board.verbs.table import Call, number, verb


@verb("pause", changes=True)
def pause(call: Call) -> str:
    """Stop sorting, with the outputs safe."""
    call.station.pause()
    return "Paused, also through a restart. Nothing is recorded or fired at until `resume`."


@verb("resume", changes=True)
def resume(call: Call) -> str:
    """Go on sorting."""
    call.station.resume()
    return "Resumed."


@verb("eject", "BIN", changes=True)
def eject(call: Call, bin: str) -> str:
    """Fire a bin's ejector once, even when paused."""
    call.station.outputs.test_fire(bin)
    return f"Fired the ejector of {bin}."


@verb("model use", "BUNDLE", changes=True)
def model_use(call: Call, bundle: str) -> str:
    """Change the model between two pieces.

    BUNDLE is a path, from the config's folder, or `starter`. The config file is changed to match.
    """
    station, config_path = call.station, call.host.config_path
    path = None if bundle == "starter" else config_path.parent / bundle
    before = station.model, station.bins
    station.use(*load_model(msgspec.structs.replace(station.config, model=path)))
    try:
        if path != station.config.model:
            config_file.change(config_path, {"model": None if path is None else bundle})
    except (InputError, OSError):
        station.use(*before)
        raise
    station.config = msgspec.structs.replace(station.config, model=path)
    return f"The model is now {station.model.id}."


@verb("config set", "KEY VALUE...", changes=True)
def config_set(call: Call, key: str, value: str, *more: str) -> str:
    """Change keys in the config file.

    Keys are dotted, as `config get` shows them. Several pairs are checked together. Quote a value with spaces.
    """
    if len(more) % 2:
        raise InputError("Give keys and values in pairs. Put quotes around a value with spaces.")
    config_file.change(call.host.config_path, {key: value} | dict(zip(more[::2], more[1::2], strict=True)))
    return _saved(call)


@verb("config unset", "KEY...", changes=True)
def config_unset(call: Call, key: str, *more: str) -> str:
    """Remove keys from the config file."""
    config_file.change(call.host.config_path, dict.fromkeys((key, *more)))
    return _saved(call)


@verb("config undo", changes=True)
def config_undo(call: Call) -> str:
    """Take back the last change to the config file."""
    config_file.undo(call.host.config_path)
    return _saved(call)


@verb("restart", changes=True)
def restart(call: Call) -> str:
    """Load the config again, and start afresh."""
    if call.host.station and (problem := config_file.problem(call.host.config_path)):
        raise InputError(f"The station keeps running as it is. {problem}")
    call.host.restart()
    return f"Station {call.station.config.name} has restarted."


@verb("record", "SECONDS [NAME]", changes=True)
def record(call: Call, seconds: str, name: str | None = None) -> dict[str, object]:
    """Save raw lines, for `weftline scan`.

    Sorting goes on. It ends early on a key, at the quota, or if the disk is slower than the camera.
    """
    belt, config, terminal = call.belt, call.station.config, call.console
    end = time.monotonic() + number(seconds, 3600)
    folder = recording.folder_for(config.state_dir / "recordings", name)
    exposure_ms = belt.camera.exposure_ms if isinstance(belt, LiveBelt) else None
    known = {"tint": exposure_ms, "sensor_type": belt.sensor_name, "simulated": belt.simulated and "true"}
    header = {key: value for key, value in known.items() if value}
    if terminal:
        terminal.say("Recording. Press any key to stop.")

    def enough() -> bool:
        return time.monotonic() > end or bool(terminal and terminal.key_pressed(0))

    return recording.record(belt, folder, config.recordings_mb * 1e6, enough, **header)


@verb("record list")
def record_list(call: Call) -> dict[str, str]:
    """List the recordings."""
    folders = sorted((call.station.config.state_dir / "recordings").glob("*"))
    return {folder.name: f"{recording.size(folder) / 1e6:.0f} MB" for folder in folders}


@verb("record delete", "NAME", changes=True)
def record_delete(call: Call, name: str) -> str:
    """Delete a recording."""
    folder = recording.folder_for(call.station.config.state_dir / "recordings", name)
    if not folder.is_dir():
        raise InputError(f"There is no recording {name}. See `record list`.")
    shutil.rmtree(folder)
    return f"Deleted {name}."


def _saved(call: Call) -> str:
    problem = config_file.problem(call.host.config_path)
    return f"Saved, but it is not yet valid. {problem}" if problem else "Saved. It applies after `restart`."
