import json
from itertools import count

import pytest

from weftline.reporting import requests


@pytest.mark.parametrize("payload", [b'{"id": "b", "args": "1"}', b'{"extra": 1, "id": "b"}'])
def test_a_malformed_request_is_refused_under_its_id(payload):
    reply = json.loads(requests.Replies(lambda *_: None).to("last", payload))
    assert (reply["id"], reply["ok"]) == ("b", False)


def test_a_repeated_reading_is_fresh_after_a_while_and_a_change_is_never_made_again(monkeypatch):
    calls, now = count(), [0.0]
    monkeypatch.setattr(requests.time, "monotonic", lambda: now[0])
    replies = requests.Replies(lambda *_: next(calls))

    def ask():
        payloads = (b'{"id": "poll"}', b'{"id": "change", "signature": "YQ=="}')
        return [json.loads(replies.to("verb", payload))["data"] for payload in payloads]

    assert ask() == ask() == [0, 1]
    now[0] = 3600
    assert ask() == [2, 1]
