// node_redis.js PORT: the client's half of clients_test.cpp.
const { deepEqual: same } = require("node:assert");
const { EventEmitter, on } = require("node:events");
const { createClient } = require("redis");

async function main() {
  const client = await createClient({ url: `redis://127.0.0.1:${process.argv[2]}` }).connect();

  // A log with history.
  await client.xAdd("people", "99999999999999-0", { name: "Amy", age: "19" });
  same(await client.xLen("people"), 2);
  const people = await client.xRange("people", "-", "+");
  same(people.map((entry) => entry.message.name), ["Adam", "Amy"]);
  same(await client.xRevRange("people", "+", "-"), people.toReversed());
  same((await client.xRead({ key: "people", id: "0" }, { COUNT: 2 }))[0].messages, people);
  const news = ["people", "pets"].map((key) => ({ key, id: "$" }));
  same((await client.xRead(news, { BLOCK: 0 }))[0].messages[0].message, { name: "Rex" });
  same(await client.xRead(news, { BLOCK: 20 }), null);

  // Sharing work.
  const read = async (consumer, id, options) =>
    (await client.xReadGroup("billing", consumer, { key: "orders", id }, options))[0].messages;
  await client.xGroupCreate("orders", "billing", "$", { MKSTREAM: true });
  const order = await read("w1", ">", { COUNT: 1, BLOCK: 0 });
  same([order[0].id, order[0].message], ["1-0", { item: "7" }]);
  same(await read("w1", "0"), order);
  same(await client.xAck("orders", "billing", "1-0"), 1);
  await client.xAdd("orders", "*", { item: "8" });
  same((await read("w2", ">", { NOACK: true })).length, 1);
  same(await client.xGroupCreateConsumer("orders", "billing", "w3"), 1);
  same(await client.xGroupDelConsumer("orders", "billing", "w2"), 0);
  same(await client.xGroupDestroy("orders", "billing"), 1);

  // A plain queue.
  same(await client.brPop("jobs", 0), { key: "jobs", element: "paint" });
  same(await client.multi().lPush("results", "first").lPush("results", "second").exec(), [1, 2]);

  // Publish and subscribe.
  const subscriber = await client.duplicate().connect();
  const inbox = new EventEmitter();
  const heard = on(inbox, "heard");
  const listener = (kind) => (message, channel) => inbox.emit("heard", kind, channel, message);
  await subscriber.subscribe("order.q", listener("by name"));
  await subscriber.pSubscribe("order.*", listener("by pattern"));
  same((await heard.next()).value, ["by name", "order.q", "hello"]);
  same((await heard.next()).value, ["by pattern", "order.q", "hello"]);
  same(await client.publish("replies", "thanks"), 1);

  // Key events.
  await client.configSet("notify-keyspace-events", "KEA");
  await subscriber.pSubscribe("__keyevent@*__:expired", listener("event"));
  same((await heard.next()).value, ["event", "__keyevent@0__:expired", "name"]);
  same(await client.get("order:1234"), "a");

  // A flash sale.
  for (const buyer of "aabcd") {
    const isNew = await client.set(`buyer:${buyer}`, "1", { condition: "NX" });
    if (isNew && (await client.decr("stock")) >= 0) await client.xAdd("sale", "*", { buyer });
  }
  same(await client.xLen("sale"), 3);

  await Promise.all([subscriber.close(), client.close()]);
}

main();
