// Unmodified Redis clients run the scripts in clients/, with this process at the other end.
#include "gateway/fixture.hpp"

namespace shmq::test {
namespace {

std::string setting_or(const char* name, const std::string& otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::string script(const char* name) { return std::string(SHMQ_CLIENT_SCRIPTS "/") + name; }

class RealClient : public Gateway {
 protected:
  /// `probe` succeeds if the client is installed. `command` is given the port.
  void walk_through(const Words& probe, Words command, const char* remedy) {
    if (!Program(probe).process.succeeds()) GTEST_SKIP() << "the client is missing; " << remedy;
    start({"--port", "0"});
    store.stream("people").add({{"name", "Adam"}, {"age", "18"}});
    store.keys().set("stock", "3");
    command.push_back(place.substr(place.rfind(':') + 1));
    client_.emplace(command);
    try {
      share_a_log();
      share_work();
      share_a_queue();
      publish_and_subscribe();
      cause_key_events();
      fulfil_a_sale();
      await([&] { return client_->has_ended(); });
    } catch (const std::exception& error) {
      FAIL() << error.what() << '\n' << client_->output();
    }
    EXPECT_TRUE(client_->process.succeeds()) << client_->output();
  }

 private:
  void await(const std::function<bool()>& condition) {
    bool holds = false;
    const auto is_decided = [&] {
      const bool has_ended = client_->has_ended();
      holds = condition();
      return holds || has_ended;
    };
    if (!eventually(is_decided) || !holds) throw std::runtime_error("the client did not go on");
  }

  void await_blocked() {
    await([&] { return figure("blocked_clients") == 1; });
  }

  void share_a_log() {
    await_blocked();
    EXPECT_EQ(briefly(store.stream("people").range()).back()["name"], "Amy");
    store.stream("pets").add({{"name", "Rex"}});
  }

  void share_work() {
    const Stream orders = store.stream("orders");
    await([&] { return orders.find_group("billing").has_value(); });
    await_blocked();
    orders.add({{"item", "7"}}, {.id = Id{1, 0}});
    await([&] { return !orders.find_group("billing"); });
    EXPECT_EQ(briefly(orders.group("shipping").consumer("cpp").read()).back()["item"], "8");
  }

  void share_a_queue() {
    await_blocked();
    store.list("jobs").push(Side::left, "paint");
    List results = store.list("results");
    await([&] { return results.length() == 2; });
    EXPECT_EQ(results.pop(Side::right), "first");
    EXPECT_EQ(results.pop(Side::right), "second");
  }

  void publish_and_subscribe() {
    Subscriber replies = store.subscriber();
    replies.subscribe("replies");
    await([&] { return store.subscriber_count("order.q") == 1 && store.pattern_count() == 1; });
    EXPECT_EQ(store.publish("order.q", "hello"), 2U);
    Publications heard;
    await([&] { return !(heard = replies.receive()).empty(); });
    EXPECT_EQ(heard[0].payload, "thanks");
  }

  void cause_key_events() {
    await([&] { return !store.keys().events().empty() && store.pattern_count() == 2; });
    store.keys().set("order:1234", "a");
    store.keys().set("name", "x", {.ttl = 20ms});
  }

  void fulfil_a_sale() {
    Consumer worker = store.stream("sale").group("writers").consumer("cpp");
    std::string buyers;
    await([&] {
      const Batch batch = worker.read();
      for (const Entry& order : batch) buyers += order["buyer"];
      worker.ack(batch);
      return buyers.size() >= 3;
    });
    EXPECT_EQ(buyers, "abc");
  }

  std::optional<Program> client_;
};

TEST_F(RealClient, RedisCli) {
  const std::filesystem::path server = setting_or("SHMQ_REDIS_SERVER", "redis-server");
  const std::string cli = server.parent_path() / "redis-cli";
  walk_through({cli, "--version"}, {"bash", script("redis_cli.sh"), cli},
               "put redis-cli on PATH, or beside $SHMQ_REDIS_SERVER");
}

class RedisPy : public RealClient, public ::testing::WithParamInterface<const char*> {};

TEST_P(RedisPy, Protocol) {
  const std::string python = setting_or("SHMQ_PYTHON", "python3");
  walk_through({python, "-c", "import redis; assert redis.VERSION >= (5,)"},
               {python, script("redis_py.py"), GetParam()},
               "set SHMQ_PYTHON to a Python that has redis-py 5 or later");
}

INSTANTIATE_TEST_SUITE_P(RealClient, RedisPy, ::testing::Values("2", "3"));

TEST_F(RealClient, NodeRedis) {
  walk_through({"node", "-e", "require.resolve('redis')"}, {"node", script("node_redis.js")},
               "install node, and set NODE_PATH to a folder with the package redis");
}

TEST_F(RealClient, Ioredis) {
  walk_through({"node", "-e", "require.resolve('ioredis')"}, {"node", script("ioredis.js")},
               "install node, and set NODE_PATH to a folder with the package ioredis");
}

}  // namespace
}  // namespace shmq::test
