"""A station's connection to the broker: records out of the outbox, state, alarms, and requests in."""

import logging
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Full, Queue

import msgspec
from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.reasoncodes import ReasonCode

from weftline.errors import InputError
from weftline.reporting.alarms import Alarms
from weftline.reporting.broker import Broker
from weftline.reporting.outbox import Outbox
from weftline.reporting.requests import MAX_BYTES, Replies, Request, refusal

log = logging.getLogger(__name__)

KEEPALIVE_S = 15
_BATCH = 100
_REST, _LONGEST_REST_S = 4, 0.5  # after each batch of a backlog: this many times as long as it took
_ANSWER_WITHIN_S = 30.0
_ECHO_WITHIN_S = 5.0
_RETRY_S = (0.1, 5.0)
_POLL_S = 0.1
_QUEUED = 1000  # messages that paho may hold for a broker that has stopped reading


def topic(station: str, leaf: str) -> str:
    return f"weftline/{station}/{leaf}"


def check_name(name: str, kind: str = "station") -> None:
    """Refuse a name that would not stay one level of a topic."""
    if not (0 < len(name) <= 64 and name.isprintable()) or set(name) & set("/+#"):
        raise InputError(f"The {kind} {name[:80]!r} cannot be in a topic: use 1 to 64 visible characters, no / + #")


class Connection:
    """One connection, from CONNECT to its loss. The next gets a new client, so paho's queue carries nothing over."""

    def __init__(self, broker: Broker, client_id: str = "") -> None:
        self.client = broker.client(client_id, reconnect=False)
        self.client.max_inflight_messages_set(_BATCH)
        self.client.max_queued_messages_set(_QUEUED)
        self.client.on_connect = self._on_connect
        self.client.on_disconnect = self._on_disconnect
        self._broker = broker
        self._answered = threading.Event()
        self._ended: str | None = None

    def open(self) -> None:
        """Raises OSError if the broker does not let us in."""
        self.client.connect(*self._broker.address, keepalive=KEEPALIVE_S)
        self.client.loop_start()
        if not self._answered.wait(KEEPALIVE_S):
            raise TimeoutError("it does not answer")
        self.check()

    def check(self) -> None:
        if self._ended:
            raise ConnectionError(self._ended)

    def await_receipt(self, sent: MQTTMessageInfo, within_s: float = _ANSWER_WITHIN_S) -> None:
        deadline = time.monotonic() + within_s
        try:
            while not sent.is_published():
                self.check()
                if time.monotonic() > deadline:
                    raise TimeoutError("it confirms nothing")
                sent.wait_for_publish(_POLL_S)
        except (RuntimeError, ValueError) as error:  # how paho says that it never queued the message
            raise ConnectionError("the connection was lost") from error

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()
        # The callbacks make a cycle, and paho closes its sockets only when the client is freed.
        self.client.on_connect = self.client.on_disconnect = self.client.on_message = None

    def _on_connect(self, client: Client, userdata: object, flags: object, code: ReasonCode, _: object) -> None:
        if code.is_failure:
            self._ended = f"it refused the login: {str(code).lower()}"
        self._answered.set()

    def _on_disconnect(self, *_: object) -> None:
        self._ended = self._ended or "the connection was lost"
        self._answered.set()


def explain(broker: Broker, error: Exception) -> str:
    """Why the broker is out of reach, and what to look at."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"The certificate of {broker.url} is refused ({error.verify_message}). Check ca_file and the clock."
    cause = getattr(error, "strerror", None) or error
    return f"Cannot use the broker at {broker.url} ({cause}). Check that it runs, the network, and the [mqtt] login."


class Link:
    """Keeps a connection up and drains the outbox through it. No method waits for the network, but `drain`."""

    def __init__(
        self, broker: Broker, station: str, outbox: Outbox, alarms: Alarms, answer: Callable[[str, Request], object]
    ) -> None:
        broker.client()  # a missing password or certificate file is an error at once
        self._broker, self._station, self._outbox, self._alarms = broker, station, outbox, alarms
        self._replies = Replies(answer)
        self._requests: Queue[tuple[str, bytes]] = Queue(64)
        self._connection: Connection | None = None
        self._draining = False
        self._state = "starting"
        self._state_lock = threading.RLock()
        self._closing = threading.Event()
        self._answering = threading.Lock()
        self._sender = threading.Thread(target=self._stay_connected, name="mqtt", daemon=True)

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def start(self) -> None:
        self._alarms.listeners.append(lambda alarm: self.publish("alarm", alarm, qos=1))
        self._sender.start()
        threading.Thread(target=self._answer_requests, name="requests", daemon=True).start()

    def publish(self, leaf: str, content: object, qos: int = 0, retain: bool = False) -> None:
        """Send something that may be dropped while the broker is away. Bytes go as they are, the rest as JSON."""
        if connection := self._connection:
            payload = content if isinstance(content, bytes) else msgspec.json.encode(content)
            connection.client.publish(topic(self._station, leaf), payload, qos, retain)

    def announce(self, state: str) -> None:
        """Set the retained `status`, now and after each reconnection."""
        with self._state_lock:
            self._state = state
            self.publish("status", self._status(state), qos=1, retain=True)

    def drain(self, patience_s: float, give_up: Callable[[], bool]) -> None:
        """Send at full speed until the outbox is empty, or has not shrunk for a while. For when sorting is over."""
        self._draining = True
        least, since = self._outbox.waiting, time.monotonic()
        while (waiting := self._outbox.waiting) and time.monotonic() - since < patience_s and not give_up():
            if waiting < least:
                least, since = waiting, time.monotonic()
            time.sleep(0.02)

    def close(self) -> None:
        if self._answering.acquire(timeout=2.0):  # the reply to `restart` leaves first
            self._answering.release()
        self._closing.set()
        if self._sender.is_alive():
            self._sender.join(3.0)

    def _status(self, state: str) -> bytes:
        return msgspec.json.encode({"station": self._station, "state": state})

    def _stay_connected(self) -> None:
        delay_s = _RETRY_S[0]
        while not self._closing.is_set():
            started, waiting = time.monotonic(), self._outbox.waiting
            try:
                self._serve_one_connection()
            except (OSError, InputError) as error:
                self._alarms.set("broker", explain(self._broker, error))
            got_somewhere = self._outbox.waiting < waiting or time.monotonic() - started > KEEPALIVE_S
            delay_s = _RETRY_S[0] if got_somewhere else min(2 * delay_s, _RETRY_S[1])
            self._closing.wait(delay_s)

    def _serve_one_connection(self) -> None:
        # Under a fixed id the broker ends a dead connection of ours first, so that its will cannot come late.
        connection = Connection(self._broker, f"weftline-{self._station}")
        client, status = connection.client, topic(self._station, "status")
        client.will_set(status, self._status("offline"), qos=1, retain=True)
        client.on_message = self._on_request
        last_state = "offline"
        try:
            connection.open()
            if self._broker.username != self._station:
                self._await_echo(connection, status)
            client.subscribe(topic(self._station, "request/+"), qos=1)
            self._alarms.set("broker", None)
            with self._state_lock:
                self._connection = connection
                self.announce(self._state)
            for alarm in self._alarms.active():
                self.publish("alarm", alarm, qos=1)
            while not self._closing.is_set():
                connection.check()
                self._deliver_batch(connection)
            last_state = "stopped"
        finally:
            self._connection = None
            with suppress(OSError):  # an orderly DISCONNECT cancels the will
                connection.await_receipt(client.publish(status, self._status(last_state), 1, retain=True), 2.0)
            connection.close()

    def _await_echo(self, connection: Connection, status: str) -> None:
        """A broker confirms even what its access list drops, so another's login must show that it may write here."""
        client, heard = connection.client, threading.Event()
        client.on_message = lambda _, __, message: None if message.retain else heard.set()
        client.subscribe(status)
        client.publish(status, self._status(self._state), retain=True)
        deadline = time.monotonic() + _ECHO_WITHIN_S
        while not heard.wait(_POLL_S):
            if time.monotonic() > deadline or self._closing.is_set():
                raise InputError(
                    f"{self._broker.url} does not pass on {status}, so records wait. "
                    f"Log in as {self._station!r}, or let this login read and write the station's topics."
                )
        client.unsubscribe(status)
        client.on_message = self._on_request

    def _deliver_batch(self, connection: Connection) -> None:
        entries = self._outbox.oldest(_BATCH, _POLL_S)
        started = time.monotonic()
        sent = [connection.client.publish(topic(self._station, entry.topic), entry.json, qos=1) for entry in entries]
        for entry, message in zip(entries, sent, strict=True):
            connection.await_receipt(message)
            self._outbox.confirm(entry)
        if len(entries) == _BATCH and not self._draining:  # paho is Python, and would take the belt's turns
            self._closing.wait(min(_REST * (time.monotonic() - started), _LONGEST_REST_S))

    def _on_request(self, client: Client, userdata: object, message: MQTTMessage) -> None:
        if message.retain or message.topic == topic(self._station, "status"):  # left over from earlier
            return
        verb = message.topic.rpartition("/")[2][:100]
        try:
            self._requests.put_nowait((verb, bytes(message.payload[: MAX_BYTES + 1])))
        except Full:
            self.publish(f"response/{verb}", refusal("Too many requests are waiting. Ask again later."))

    def _answer_requests(self) -> None:
        while not self._closing.is_set():
            with suppress(Empty):
                verb, payload = self._requests.get(timeout=1.0)
                with self._answering:
                    self.publish(f"response/{verb}", self._replies.to(verb, payload), qos=1)
