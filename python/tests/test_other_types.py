import os
import time

import pytest

import shmq


def test_a_list(store):
    jobs, taken = store.list("jobs"), store.list("taken")
    jobs.push_batch(["a", b"b", 3, "a"])
    jobs.push("first", side="left")
    assert (len(jobs), jobs[0], jobs[-2]) == (5, b"first", b"3")
    assert (jobs.pop(), jobs.pop(side="right")) == (b"first", b"a")
    assert jobs.move_to(taken) == b"a"
    assert jobs.move_to(jobs) == b"b"
    assert (list(jobs), list(taken)) == ([b"3", b"b"], [b"a"])
    assert taken.remove("a") == 1 and not taken
    assert (jobs.pop_batch(), jobs.pop(block=0.01)) == ([b"3", b"b"], None)
    with pytest.raises(ValueError, match="'left', 'right'"):
        jobs.pop(side="front")


def test_publish_and_subscribe(store):
    with store.subscriber("a.b", patterns=["a.*"]) as subscriber:
        assert store.publish("a.b", b"x" * 1000) == 2
        assert store.channels() == subscriber.channels() == ["a.b"]
        by_name, by_pattern = subscriber.receive()
        assert (by_name.channel, by_name.pattern, by_pattern.pattern) == ("a.b", None, "a.*")
    assert store.publish("a.b", "nobody hears") == 0
    assert by_name.data == by_pattern.data == b"x" * 1000


def test_a_slow_subscriber_is_told_what_it_missed(store):
    subscriber = store.subscriber("c", capacity=16384)
    for _ in range(100):
        store.publish("c", bytes(1000))
    messages = subscriber.receive(100)
    assert len(messages) < 100 == len(messages) + messages.missed


def test_keys(store):
    keys = store.keys()
    assert keys.set("n", 41, ttl=100) and not keys.set("n", 0, only_if="absent")
    assert (keys.increment("n"), keys.get("n"), keys.get("none")) == (42, b"42", None)
    assert 90 < keys.ttl("n") <= 100 and keys.persist("n") and keys.ttl("n") is None
    assert (keys.exchange("n", "x"), keys.type("n"), keys.names()) == (b"42", "string", ["n"])
    with pytest.raises(shmq.NotAnIntegerError):
        keys.increment("n")
    assert store.rename("n", "m") and keys.expire_at("m", time.time() - 1)
    assert "m" not in keys and len(keys) == 0


def test_strings_change_in_one_step(store):
    keys = store.keys()
    assert keys.set_all({"a": 1, "b": "x" * 1000})
    assert not keys.set_all({"a": 2, "c": 3}, only_if="absent")
    assert not keys.compare_and_set("a", 0, 5) and keys.compare_and_set("a", 1, 2, ttl=100)
    assert (keys.increment_float("a", 0.5), keys.append("a", "0")) == (2.5, 4)
    assert keys.get_all(["a", "c"]) == [b"2.50", None]
    assert not keys.compare_and_remove("a", "2.5") and keys.compare_and_remove("a", "2.50")
    assert [keys.increment_float("f", 0.1) for _ in range(3)][-1] == 0.3 and keys.get("f") == b"0.3"


def test_the_observer(store, stream, me):
    first = stream.add(b"a")
    stream.add(b"b")
    me.read(1)
    observer = shmq.Observer(store.path)
    (key,) = observer.keys()
    (group,) = key.groups
    assert (key.type, key.length, key.refusal) == ("stream", 2, "none")
    assert (group.lag, group.oldest_pending.id) == (1, first)
    assert "ConsumerView(name='me', state='alive'" in repr(key)
    assert observer.store().peers == [os.getpid()]
    assert [one for one in observer.check() if one.severity == "fault"] == []
    tail = observer.tail("s")
    pages = [tail.read(1), tail.read(1)]
    assert [page.payloads() for page in pages] == [[b"a"], [b"b"]]
    assert not tail.read() and tail.has_ended
