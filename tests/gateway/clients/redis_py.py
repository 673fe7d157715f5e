"""redis_py.py PROTOCOL PORT: the client's half of clients_test.cpp."""

import sys

import redis

protocol, port = map(int, sys.argv[1:])
client = redis.Redis("127.0.0.1", port, protocol=protocol, decode_responses=True, socket_timeout=60)


def entries(reply, key):
    """One stream's entries, which redis-py shapes by protocol."""
    return reply[key][0] if protocol == 3 else dict(reply)[key]


def hear(subscriber):
    message = next(subscriber.listen())
    return message["type"], message["channel"], message["data"]


# A log with history.
client.xadd("people", {"name": "Amy", "age": 19}, id="99999999999999-0")
assert client.xlen("people") == 2
people = client.xrange("people")
assert [fields["name"] for _, fields in people] == ["Adam", "Amy"]
assert client.xrevrange("people") == people[::-1]
assert entries(client.xread({"people": 0}, count=2), "people") == people
assert entries(client.xread({"people": "$", "pets": "$"}, block=0), "pets")[0][1] == {"name": "Rex"}
assert not client.xread({"people": "$"}, block=20)
assert client.xinfo_stream("people")["last-entry"] == people[1]

# Sharing work.
client.xgroup_create("orders", "billing", "$", mkstream=True)
order = entries(client.xreadgroup("billing", "w1", {"orders": ">"}, count=1, block=0), "orders")
assert order == [("1-0", {"item": "7"})]
assert entries(client.xreadgroup("billing", "w1", {"orders": 0}), "orders") == order
assert client.xpending("orders", "billing")["consumers"] == [{"name": "w1", "pending": 1}]
assert client.xack("orders", "billing", "1-0") == 1
client.xadd("orders", {"item": 8}, maxlen=100)
assert len(entries(client.xreadgroup("billing", "w2", {"orders": ">"}, noack=True), "orders")) == 1
assert client.xgroup_createconsumer("orders", "billing", "w3") == 1
assert client.xgroup_delconsumer("orders", "billing", "w2") == 0
assert client.xgroup_destroy("orders", "billing")

# A plain queue.
assert list(client.brpop("jobs")) == ["jobs", "paint"]
assert client.pipeline().lpush("results", "first").lpush("results", "second").execute() == [1, 2]

# Publish and subscribe.
subscriber = client.pubsub(ignore_subscribe_messages=True)
subscriber.subscribe("order.q")
subscriber.psubscribe("order.*")
assert hear(subscriber) == ("message", "order.q", "hello")
assert hear(subscriber) == ("pmessage", "order.q", "hello")
assert client.publish("replies", "thanks") == 1

# Key events.
assert client.config_get("notify-keyspace-events") == {"notify-keyspace-events": ""}
client.config_set("notify-keyspace-events", "KEA")
subscriber.psubscribe("__keyevent@*__:expired")
assert hear(subscriber) == ("pmessage", "__keyevent@0__:expired", "name")
assert client.get("order:1234") == "a"

# A flash sale.
for buyer in "aabcd":
    if client.set(f"buyer:{buyer}", 1, nx=True) and client.decr("stock") >= 0:
        client.xadd("sale", {"buyer": buyer})
assert client.xlen("sale") == 3

assert client.info()["blocked_clients"] == 0
assert client.command()["xadd"]["arity"] == -5
