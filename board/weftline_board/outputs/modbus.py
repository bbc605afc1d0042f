"""A Modbus TCP server that hands the PLC one piece at a time. docs/plc.md describes the registers."""

import asyncio
import logging
import secrets
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from weftline.errors import InputError
from weftline.records import REVIEW
from weftline_board.outputs import orders
from weftline_board.outputs.config import Ejector, Modbus
from weftline_board.outputs.shots import MOST_PENDING, Belt, Shot

MAP_VERSION = 1
# Registers 0 to 9: version, status, heartbeat, epoch, line counter (2), waiting, overruns, spare (2).
STATION = struct.Struct(">4HI2H4x")
# Registers 10 to 61: sequence, ejector, first and last column; then two registers each for the leading and
# trailing edge and for when they reach the ejector; spare (8); the record's id (32).
PIECE = struct.Struct(">4H4I16x64s")
SEQUENCE = STATION.size // 2
READABLE = (STATION.size + PIECE.size) // 2
ACKNOWLEDGE, CLEAR_OVERRUN = 100, 101
READY, VALID, OVERRUN, TEST = 1, 2, 4, 8
REGISTER_FUNCTIONS = {3, 4, 6, 16, 23}
TEST_S = 2.0
LONG = 0xFFFFFFFF


@dataclass(eq=False)
class Entry:
    sequence: int
    number: int
    shot: Shot | None  # None for a test
    reaches: tuple[int, int]  # the positions at which its edges are at the ejector
    made_at: float
    shown: bool = False


class Plc:
    def __init__(self, section: Modbus, ejectors: Sequence[Ejector], belt: Belt, desk: orders.Desk) -> None:
        self._section, self._belt, self._desk = section, belt, desk
        self._bins = {0: REVIEW} | {ejector.number: ejector.bin for ejector in ejectors}
        self._order = dict.fromkeys(range(orders.FIRST, orders.RECEIPT_AT), 0)  # its registers, by address
        self._last = max(ejectors, key=lambda ejector: ejector.distance_mm)
        self._waiting: deque[Entry] = deque()
        self._taken: list[Entry] = []  # acknowledged, and still short of the ejector
        # Random starts, so that what the PLC remembers of an earlier run matches nothing in this one.
        self._sequence, self._epoch = secrets.randbelow(0xFFFF), secrets.randbelow(0xFFFF)
        self._overruns = 0
        self._overrun = False
        self._read_at = -float("inf")
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # it logs every stray byte that reaches the port
        self._loop = asyncio.new_event_loop()
        try:
            self._server = self._loop.run_until_complete(self._listen())
        except RuntimeError as error:
            self._loop.close()
            raise InputError(
                f"Cannot serve Modbus on {section.listen}, port {section.port}. Check that `listen` is an address of "
                "this board and that the port is free; ports below 1024 need CAP_NET_BIND_SERVICE."
            ) from error
        self._thread = threading.Thread(target=self._loop.run_forever, name="modbus", daemon=True)
        self._thread.start()

    @property
    def fault(self) -> str | None:
        if time.monotonic() - self._read_at <= self._section.silence_ms / 1000:
            return None
        return f"No PLC is reading {self._section.listen}, port {self._section.port}. Check its cable and program."

    def offer(self, shot: Shot) -> str | None:
        if self.fault:
            return "no PLC is reading"
        if len(self._waiting) >= MOST_PENDING:
            self._count_overrun()
            return "the PLC's queue is full"
        ejector = shot.ejectors[0] if shot.ejectors else self._last
        reaches = self._belt.arrival(shot.lines[0], ejector), self._belt.arrival(shot.lines[1], ejector)
        self._waiting.append(self._entry(ejector.number if shot.ejectors else 0, shot, reaches))
        return None

    def moved(self) -> None:
        position = self._belt.position
        if self._taken:
            self._taken = [entry for entry in self._taken if position < entry.reaches[0]]
        # A result is withdrawn when it is too late to act on, so it can never be applied to another piece.
        for entry in [each for each in self._waiting if each.shot and position > each.reaches[each.number == 0]]:
            self._waiting.remove(entry)
            if entry.shot and entry.number:
                self._count_overrun()
                self._belt.miss(entry.shot, "the PLC did not acknowledge it in time")

    def test(self, ejector: Ejector) -> None:
        if len(self._waiting) < MOST_PENDING:
            self._waiting.append(self._entry(ejector.number, None, (self._belt.position, self._belt.position)))

    def cancel(self, reason: str) -> None:
        for entry in (*self._taken, *self._waiting):
            if entry.shot:
                self._belt.miss(entry.shot, reason)
        self._taken.clear()
        self._waiting.clear()
        self._epoch = self._epoch % 0xFFFF + 1

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _entry(self, number: int, shot: Shot | None, reaches: tuple[int, int]) -> Entry:
        self._sequence = self._sequence % 0xFFFF + 1
        return Entry(self._sequence, number, shot, reaches, time.monotonic())

    def _count_overrun(self) -> None:
        self._overruns += 1
        self._overrun = True

    async def _listen(self) -> ModbusTcpServer:
        blocks = [
            SimData(0, count=READABLE, datatype=DataType.REGISTERS, readonly=True),
            SimData(ACKNOWLEDGE, count=2, datatype=DataType.REGISTERS),
            SimData(orders.FIRST, count=orders.WRITABLE, datatype=DataType.REGISTERS),
            SimData(
                orders.RECEIPT_AT, count=orders.END - orders.RECEIPT_AT, datatype=DataType.REGISTERS, readonly=True
            ),
        ]
        address = (self._section.listen, self._section.port)
        server = ModbusTcpServer(SimDevice(0, blocks, action=self._serve), address=address)  # unit 0 is any unit
        await server.serve_forever(background=True)
        # A PLC that loses power never closes its connection, and the server allows only so many.
        for listener in cast(asyncio.Server, server.transport).sockets:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
        return server

    async def _shut_down(self) -> None:
        await self._server.shutdown()
        await asyncio.sleep(0)  # the sockets close on the loop's next turn

    async def _serve(
        self,
        function: int,
        _: int,
        address: int,
        count: int,
        registers: list[int],
        written: list[int] | list[bool] | None,
    ) -> ExcCodes | None:
        """Called once for each request, so all the registers that it reads belong to one moment."""
        if function not in REGISTER_FUNCTIONS:
            return ExcCodes.ILLEGAL_FUNCTION
        with self._belt.lock:
            if written:
                self._write(dict(enumerate(written, address)))
            elif address < READABLE:
                registers[:READABLE] = self._read(shows_piece=address <= SEQUENCE < address + count)
            else:
                registers[orders.RECEIPT_AT : orders.END] = self._desk.receipt.registers()
        return None

    def _write(self, values: dict[int, int]) -> None:
        head = self._waiting[0] if self._waiting else None
        if head and head.shown and values.get(ACKNOWLEDGE) == head.sequence:
            self._taken.append(self._waiting.popleft())
            del self._taken[:-MOST_PENDING]
        if values.get(CLEAR_OVERRUN):
            self._overrun = False
        if values.keys() <= self._order.keys():
            self._order |= values
            if values.get(orders.NUMBER):
                self._desk.order = orders.Order.read(list(self._order.values()), self._bins)

    def _read(self, shows_piece: bool) -> tuple[int, ...]:
        belt, waiting, now = self._belt, self._waiting, time.monotonic()
        while waiting and waiting[0].shot is None and now - waiting[0].made_at > TEST_S:
            waiting.popleft()  # nobody expects the valve to fire any more
        if shows_piece:
            self._read_at = now
        status = READY * belt.ready | OVERRUN * self._overrun
        piece = bytes(PIECE.size)
        if waiting:
            head = waiting[0]
            head.shown |= shows_piece
            shot = head.shot or Shot("test", "", head.reaches, (0, 0xFFFF), ())
            status |= VALID if head.shot else VALID | TEST
            edges = (line & LONG for line in (*shot.lines, *head.reaches))
            piece = PIECE.pack(head.sequence, head.number, *shot.columns, *edges, shot.id.encode()[-64:])
        heartbeat = int(belt.advanced_at * 10) & 0xFFFF
        station = STATION.pack(
            MAP_VERSION, status, heartbeat, self._epoch, belt.position & LONG, len(waiting), self._overruns & 0xFFFF
        )
        return struct.unpack(f">{READABLE}H", station + piece)
