"""Lots and bales, from the console and the PLC to `fleet bale`."""

import json
import re
import struct
from contextlib import closing

import pytest
from pymodbus.client import ModbusTcpClient

from weftline.errors import InputError
from weftline.reporting.alarms import Alarms
from weftline.reporting.outbox import Outbox
from weftline_board.changes import Changes
from weftline_board.console.pin import Pin
from weftline_board.station.bales import Bales


@pytest.mark.mqtt
@pytest.mark.console
def test_a_bale_is_traced_to_its_lots_config_and_references(
    hosted, write_config, busy_belt, mosquitto, technician, weftline, until, tmp_path
):
    collect = ("fleet", "collect", "--broker", mosquitto.url, "--until-idle")
    weftline(*collect, 0.1, cwd=tmp_path, check=True)
    subscriber, path = mosquitto.subscriber(), write_config(busy_belt, mqtt={"url": mosquitto.url})
    Pin(path).set("2468")
    host = hosted(path, str(technician.port))
    technician.expect()
    technician.unlock("lot set 'Red Cross 7'")
    subscriber.wait("piece", bin="polyester", lot="Red Cross 7")
    technician.type("restart")
    assert "Lot: Red Cross 7" in technician.type("bales")
    technician.type("lot set B")
    subscriber.wait("piece", bin="polyester", lot="B")
    assert "Did you mean 'polyester'" in technician.type("bale close polyster")
    id = re.search(r"\w{4}-\w{4}-\w{4}", technician.type("bale close polyester"))[0]
    until(lambda: [one for one in subscriber.on("piece") if one["bin"] == "polyester"][-1]["bale"] != id)
    host.end()

    inside = {piece["id"]: piece for piece in subscriber.wait("piece", bale=id)}.values()
    order = [(m.topic.rpartition("/")[2], json.loads(m.payload)) for m in subscriber.messages]
    assert [leaf for leaf, one in order if id in (one.get("bale"), one.get("id"))][-1] == "bale"
    weftline(*collect, 2, cwd=tmp_path, check=True)
    report = json.loads(weftline("fleet", "bale", id.lower(), "--json", cwd=tmp_path).stdout)
    assert (report["bin"], report["pieces"]) == ("polyester", len(inside)) and report["closed"]
    assert {"Red Cross 7", "B"} <= {lot["lot"] for lot in report["lots"]} and "by area, not mass" in report["note"]
    [(config, references)] = {(piece["config"], piece["references"]) for piece in inside}
    assert (report["configs"], report["references"]) == ({config: len(inside)}, {references: len(inside)})


@pytest.mark.plc
def test_a_plcs_order_is_carried_out_once_also_through_a_restart(hosted, write_config, busy_belt, free_port, until):
    port, ejector = free_port(), {"bin": "wool", "number": 4, "distance_mm": 900}
    host = hosted(write_config(busy_belt, outputs={"mm_per_line": 2, "modbus": {"port": port}, "ejector": [ejector]}))

    def order(number, command, ejector=0, text=b""):
        """Returns whether it was refused, and the bale."""
        with ModbusTcpClient("127.0.0.1", port=port, timeout=30) as plc:
            words = [*struct.unpack(">16H", text.ljust(32, b"\0")), ejector, command, number]
            assert not plc.write_registers(110, words).isError()
            until(lambda: plc.read_holding_registers(130).registers == [number])
            _, refused, *bale = plc.read_holding_registers(130, count=10).registers
        return bool(refused), struct.pack(">8H", *bale).rstrip(b"\0").decode()

    assert order(1, 1, text="Köln 12  ".encode()) == (False, "")
    assert host.station.bales.ledger.lot == "Köln 12"
    filling = host.station.bales.ledger.filling["wool"].id
    assert order(2, 2, ejector=4) == (False, filling)
    host.restart()
    assert order(2, 2, ejector=4) == (False, filling)
    for number, bad in enumerate([(2, 9), (7,), (1, 0, b"\xff"), (1, 0, b"\x1b[2J")], 3):
        assert order(number, *bad) == (True, "")
    assert (host.station.bales.ledger.closings, host.station.bales.ledger.lot) == (1, "Köln 12")
    assert order(9, 1) == (False, "") and host.station.bales.ledger.lot is None
    assert ("the PLC", "bale close wool") in {(one.origin, one.change) for one in host.changes.latest(50)}


def test_a_closing_that_a_kill_kept_from_the_outbox_is_sent_at_the_next_start(tmp_path, until):
    def started(outbox_name, act=lambda bales: None, station="line-3"):
        with closing(Outbox(tmp_path / outbox_name, Alarms())) as outbox:
            bales = Bales(tmp_path, station, outbox, Alarms(), Changes(tmp_path / "station.toml"))
            bales.open_for(["wool"])
            act(bales)
        with closing(Outbox(tmp_path / outbox_name, Alarms())) as outbox:
            return bales, [json.loads(entry.json)["id"] for entry in outbox.oldest(9, 0)]

    started("kept.db", lambda bales: bales.close("wool"))
    started("lost.db", lambda bales: bales.close("wool"))
    for _ in range(2):
        bales, sent = started("kept.db")
        assert sent == [bale.id for bale in bales.ledger.closed] and len(sent) == 2
    copied, sent = started("copied.db", station="line-4")
    assert not sent and copied.ledger.filling["wool"].id != bales.ledger.filling["wool"].id
    with pytest.raises(InputError, match="1 to 64"):
        copied.set_lot("x" * 65)
