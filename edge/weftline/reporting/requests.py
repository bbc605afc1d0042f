"""Requests that arrive over MQTT, and their replies."""

import hashlib
import logging
from collections import OrderedDict
from collections.abc import Callable
from typing import Annotated

import msgspec

from weftline.errors import InputError

log = logging.getLogger(__name__)

MAX_BYTES = 65_536
_REMEMBERED = 256


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    id: Annotated[str, msgspec.Meta(max_length=128)] | int | None = None
    args: tuple[str | int | float, ...] = ()
    challenge: str | None = None  # these two make it a signed one
    signature: bytes | None = None


class Replies:
    """Turns each request into one reply. A repeated id gets the first reply again, and nothing is done twice."""

    def __init__(self, answer: Callable[[str, Request], object]) -> None:
        self._answer = answer
        self._given: OrderedDict[tuple[str, bytes], bytes] = OrderedDict()

    def to(self, verb: str, payload: bytes) -> bytes:
        if len(payload) > MAX_BYTES:
            return refusal(f"A request holds at most {MAX_BYTES} bytes.")
        try:
            request = msgspec.json.decode(payload or b"{}", type=Request)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return refusal(f'{error}. A request looks like {{"id": "a1", "args": []}}.')
        key = verb, hashlib.sha256(msgspec.json.encode(request)).digest()  # uploads are too large to keep
        reply = self._given.get(key) or self._carry_out(verb, request)
        if request.id is not None:
            self._given[key] = reply
            if len(self._given) > _REMEMBERED:
                self._given.popitem(last=False)
        return reply

    def _carry_out(self, verb: str, request: Request) -> bytes:
        try:
            return msgspec.json.encode({"id": request.id, "ok": True, "data": self._answer(verb, request)})
        except (InputError, OSError) as error:
            return refusal(str(error), request.id)
        except Exception:
            log.exception("The request %r failed.", verb)
            return refusal("The station failed to answer. Its log says why.", request.id)


def refusal(error: str, id: str | int | None = None) -> bytes:
    return msgspec.json.encode({"id": id, "ok": False, "error": error})
