// ioredis.js PORT: the client's half of clients_test.cpp.
const { deepEqual: same } = require("node:assert");
const { on } = require("node:events");
const Redis = require("ioredis");

async function main() {
  const client = new Redis(Number(process.argv[2]), "127.0.0.1");

  // A log with history.
  await client.xadd("people", "99999999999999-0", "name", "Amy", "age", 19);
  same(await client.xlen("people"), 2);
  const people = await client.xrange("people", "-", "+");
  same(people.map(([, fields]) => fields[1]), ["Adam", "Amy"]);
  same(await client.xrevrange("people", "+", "-"), people.toReversed());
  same(await client.xread("COUNT", 2, "STREAMS", "people", 0), [["people", people]]);
  const [[, [[, pet]]]] = await client.xread("BLOCK", 0, "STREAMS", "people", "pets", "$", "$");
  same(pet, ["name", "Rex"]);
  same(await client.xread("BLOCK", 20, "STREAMS", "people", "$"), null);

  // Sharing work.
  const read = async (consumer, id, ...options) =>
    (await client.xreadgroup("GROUP", "billing", consumer, ...options, "STREAMS", "orders", id))[0][1];
  await client.xgroup("CREATE", "orders", "billing", "$", "MKSTREAM");
  const order = await read("w1", ">", "COUNT", 1, "BLOCK", 0);
  same(order, [["1-0", ["item", "7"]]]);
  same(await read("w1", 0), order);
  same(await client.xack("orders", "billing", "1-0"), 1);
  await client.xadd("orders", "*", "item", 8);
  same((await read("w2", ">", "NOACK")).length, 1);
  same(await client.xgroup("CREATECONSUMER", "orders", "billing", "w3"), 1);
  same(await client.xgroup("DELCONSUMER", "orders", "billing", "w2"), 0);
  same(await client.xgroup("DESTROY", "orders", "billing"), 1);

  // A plain queue.
  same(await client.brpop("jobs", 0), ["jobs", "paint"]);
  const pushes = client.multi().lpush("results", "first").lpush("results", "second");
  same(await pushes.exec(), [[null, 1], [null, 2]]);

  // Publish and subscribe.
  const subscriber = client.duplicate();
  const byName = on(subscriber, "message");
  const byPattern = on(subscriber, "pmessage");
  await subscriber.subscribe("order.q");
  await subscriber.psubscribe("order.*");
  same((await byName.next()).value, ["order.q", "hello"]);
  same((await byPattern.next()).value, ["order.*", "order.q", "hello"]);
  same(await client.publish("replies", "thanks"), 1);

  // Key events.
  await client.config("SET", "notify-keyspace-events", "KEA");
  await subscriber.psubscribe("__keyevent@*__:expired");
  same((await byPattern.next()).value.slice(1), ["__keyevent@0__:expired", "name"]);
  same(await client.get("order:1234"), "a");

  // A flash sale.
  for (const buyer of "aabcd") {
    const isNew = await client.set(`buyer:${buyer}`, 1, "NX");
    if (isNew && (await client.decr("stock")) >= 0) await client.xadd("sale", "*", "buyer", buyer);
  }
  same(await client.xlen("sale"), 3);

  same(await Promise.all([subscriber.quit(), client.quit()]), ["OK", "OK"]);
}

main();
