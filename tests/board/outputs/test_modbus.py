"""A real Modbus client plays the PLC, by the register numbers of docs/plc.md."""

import socket
import struct
from types import SimpleNamespace

import pytest
from pymodbus.client import ModbusTcpClient

from weftline.errors import InputError

pytestmark = pytest.mark.plc


class Plc:
    def __init__(self, port):
        self.port, self.client = port, ModbusTcpClient("127.0.0.1", port=port, timeout=30)

    def read(self):
        words = self.client.read_holding_registers(0, count=62).registers
        ready, valid, overrun, test = (bool(words[1] >> bit & 1) for bit in range(4))

        def long(at):
            return words[at] << 16 | words[at + 1]

        return SimpleNamespace(
            version=words[0],
            ready=ready,
            valid=valid,
            overrun=overrun,
            test=test,
            heartbeat=words[2],
            epoch=words[3],
            counter=long(4),
            waiting=words[6],
            overruns=words[7],
            sequence=words[10],
            ejector=words[11],
            columns=(words[12], words[13]),
            edges=(long(14), long(16)),
            at_ejector=(long(18), long(20)),
            id=struct.pack(">32H", *words[30:]).rstrip(b"\0").decode(),
        )

    def acknowledge(self, sequence):
        assert self.client.write_register(100, sequence).registers == [sequence]

    def take(self):
        seen = self.read()
        self.acknowledge(seen.sequence)
        return seen


@pytest.fixture
def connect(outputs_with):
    clients = []

    def start(silence_ms=600_000, **keys):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        outputs = outputs_with(modbus={"port": port, "silence_ms": silence_ms}, **keys)
        clients.append(Plc(port))
        clients[-1].read()
        outputs.advance(300)
        return outputs, clients[-1]

    yield start
    for plc in clients:
        plc.client.close()


def test_pieces_come_one_at_a_time_in_order(connect, piece):
    outputs, plc = connect()
    idle = plc.read()
    assert (idle.version, idle.ready, idle.valid, idle.counter, idle.sequence) == (1, True, False, 300, 0)
    pieces = [piece("polyester", 100, 250), piece("review", 110, 260, (400, 600)), piece("wool", 120, 270)]
    assert [outputs.submit(each) for each in pieces] == pieces
    first = plc.read()
    assert (first.valid, first.waiting, first.id, first.ejector) == (True, 3, "line-3-100", 17)
    assert (first.columns, first.edges, first.at_ejector) == ((100, 300), (100, 250), (600, 750))
    assert [(seen.id, seen.ejector) for seen in (plc.take(), plc.take(), plc.take())] == [
        ("line-3-100", 17),
        ("line-3-110", 0),
        ("line-3-120", 27),
    ]
    outputs.advance(5000)
    assert not plc.read().valid and not plc.read().overrun and outputs.take_missed() == []


def test_a_repeated_or_early_acknowledgement_takes_no_other_piece(connect, piece):
    outputs, plc = connect()
    for first in (100, 200):
        outputs.submit(piece("polyester", first, first + 50))
    sequence = plc.take().sequence
    plc.acknowledge(sequence)
    plc.acknowledge(sequence % 65535 + 1)  # right, but it has not read that piece
    assert plc.read().id == "line-3-200"


def test_a_result_that_the_plc_left_too_long_is_withdrawn(connect, piece):
    outputs, plc = connect()
    outputs.submit(piece("polyester", 100, 150))
    outputs.submit(piece("polyester", 200, 250))
    stale = plc.read()
    outputs.advance(601)
    seen = plc.read()
    plc.acknowledge(stale.sequence)
    assert (seen.id, seen.overrun, seen.overruns) == ("line-3-200", True, 1)
    assert [missed.id for missed in outputs.take_missed()] == ["line-3-100"]
    plc.client.write_register(101, 1)
    seen = plc.read()
    assert (seen.id, seen.overrun, seen.overruns) == ("line-3-200", False, 1)


def test_a_piece_decided_too_late_goes_to_review(connect, piece):
    outputs, plc = connect()
    outputs.advance(575)  # 50 mm short of the ejector
    assert outputs.submit(piece("polyester", 100, 500)).bin == "polyester"
    late = outputs.submit(piece("polyester", 99, 500))
    assert (late.bin, late.status, late.composition) == ("review", "incomplete", None)
    assert "2 mm too late" in late.reason
    assert [plc.take().ejector, plc.take().ejector] == [17, 0]


def test_a_full_queue_refuses_and_says_so(connect, piece):
    outputs, plc = connect()
    bins = [outputs.submit(piece("wool", 100, 200)).bin for _ in range(258)]
    assert bins == ["wool"] * 256 + ["review"] * 2
    assert (plc.read().overrun, plc.read().overruns, plc.read().waiting) == (True, 2, 256)


def test_the_line_counter_wraps_at_32_bits(connect, piece):
    outputs, plc = connect()
    outputs.advance(2**32 + 5)
    assert outputs.submit(piece("polyester", 2**32 - 100, 2**32 + 1)).bin == "polyester"
    seen = plc.read()
    assert (seen.counter, seen.edges, seen.at_ejector) == (5, (2**32 - 100, 1), (400, 501))


def test_going_safe_forgets_every_piece_and_tells_the_plc(connect, piece):
    outputs, plc = connect()
    outputs.submit(piece("polyester", 100, 150))
    outputs.submit(piece("wool", 200, 250))
    before = plc.take()
    outputs.advance(None)
    seen = plc.read()
    assert (seen.ready, seen.valid) == (False, False) and seen.epoch != before.epoch
    assert [missed.bin for missed in outputs.take_missed()] == ["polyester", "wool"]
    assert outputs.submit(piece("wool", 260, 290)).bin == "review"
    outputs.advance(310)
    assert plc.read().ready and not plc.read().valid


def test_a_stall_stops_the_heartbeat_though_the_server_still_answers(connect, eventually):
    outputs, plc = connect(stall_ms=100)
    stalled = eventually(lambda: not (seen := plc.read()).ready and seen)
    assert plc.read().heartbeat == stalled.heartbeat
    outputs.advance(301)
    assert plc.read().heartbeat != stalled.heartbeat


def test_without_a_plc_pieces_go_to_review(connect, piece, eventually):
    outputs, _ = connect(silence_ms=10)
    assert "No PLC" in eventually(lambda: outputs.fault)
    assert outputs.submit(piece("wool", 100, 200)).reason == "not fired at: no PLC is reading"
    with pytest.raises(InputError, match="No PLC"):
        outputs.test_fire("wool")


def test_a_test_shot_is_flagged_and_works_while_safe(connect, monkeypatch):
    monkeypatch.setattr("weftline_board.outputs.modbus.TEST_S", 600)
    outputs, plc = connect()
    outputs.advance(None)
    outputs.test_fire("wool")
    outputs.advance(None)
    seen = plc.read()
    assert (seen.ready, seen.valid, seen.test, seen.ejector) == (False, True, True, 27)
    monkeypatch.setattr("weftline_board.outputs.modbus.TEST_S", 0)
    assert not plc.read().valid


def test_bad_requests_change_nothing(connect, piece):
    outputs, plc = connect()
    outputs.submit(piece("wool", 100, 200))
    sequence = plc.read().sequence
    assert plc.client.write_register(11, 17).exception_code == 2
    assert plc.client.write_register(130, 1).exception_code == 2
    assert plc.client.read_holding_registers(60, count=10).exception_code == 2
    assert plc.client.write_coil(100, True).exception_code == 1
    with socket.create_connection(("127.0.0.1", plc.port)) as stray:
        stray.sendall(b"GET / HTTP/1.0\r\n\r\n")
    assert plc.client.read_input_registers(10, count=2, device_id=255).registers == [sequence, 27]


def test_one_request_can_acknowledge_and_read_the_next(connect, piece):
    outputs, plc = connect()
    outputs.submit(piece("wool", 100, 200))
    outputs.submit(piece("polyester", 150, 250))
    reply = plc.client.readwrite_registers(
        read_address=0, read_count=22, write_address=100, values=[plc.read().sequence]
    )
    assert reply.registers[11] == 17


def test_the_port_is_held_while_open_and_free_afterwards(connect, outputs_with):
    outputs, plc = connect()
    with pytest.raises(InputError, match=f"port {plc.port}"):
        outputs_with(modbus={"port": plc.port})
    outputs.close()
    outputs_with(modbus={"port": plc.port})
