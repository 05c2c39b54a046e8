import time

import pytest

from cuecard.conversations.rates import Rate
from cuecard.errors import LimitError


def test_an_address_may_spend_a_minutes_worth_at_once_and_again_a_minute_later(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    rate = Rate("messages", 3)
    for _ in range(2):
        for address in ("2001:db8::1", "2001:db8::2", "2001:db8::3%eth0", "2001:db8:0:1::1", "192.0.2.1"):
            rate.spend(address)
        now[0] += 45.5
        with pytest.raises(LimitError, match="too many messages") as refused:
            rate.spend("2001:db8::4")
        assert refused.value.retry_after == pytest.approx(14.5)
        now[0] += 15


def test_only_so_many_addresses_are_remembered():
    rate = Rate("messages", 1, tracked_addresses=3)
    for number in (1, 2, 3):
        rate.spend(f"192.0.2.{number}")
    with pytest.raises(LimitError):
        rate.spend("192.0.2.1")
    rate.spend("192.0.2.4")
    rate.spend("192.0.2.1")
