// What pushes and pulls share: stopping, passwords, arguments and clusters.
#include "bridge/fixture.hpp"

namespace shmq::test::bridging {
namespace {

TEST_F(BridgeTest, StopsCleanlyWhileTheServerIsSilent) {
  add(1);
  const Bridge pusher(store, push());
  const Bridge puller(store, {"pull", server->port.url(), "back", "--key", "s"});
  ASSERT_TRUE(eventually([&] { return store.stream("back").length() == 1; }));
  server->process().pause();
  add_keyed(stream, 0, 16 * mib);
  EXPECT_TRUE(pusher.stops_cleanly());
  EXPECT_TRUE(puller.stops_cleanly(SIGINT));
  EXPECT_GE(stream.group("out").lag(), 1);
}

TEST_F(BridgeTest, PasswordsComeFromTheEnvironmentOrAFileAndAreNeverShown) {
  const std::string file = scratch.path() / "password";
  const std::string at = "@127.0.0.1:" + server->port.number();
  server->call({"CONFIG", "SET", "requirepass", "open sesame"});
  server->call(
      {"ACL", "SETUSER", "ann", "on", ">sesame", "~s", "+@stream", "+@transaction", "+exists"});
  const auto works = [&](const Strings& arguments, const std::string& password) {
    add(1);
    const Bridge pusher(store, arguments, password);
    EXPECT_TRUE(gets_sent()) << pusher.output();
    EXPECT_EQ(pusher.output().find("sesame"), std::string::npos);
  };
  works(push(), "open sesame");
  works({"push", "s", "redis://ann" + at, "--name", "out"}, "sesame");
  for (const char* const saved :
       {"open sesame", "open sesame\n", "open sesame\r\n", "\xef\xbb\xbfopen sesame\r\n\r\n"}) {
    std::ofstream(file) << saved;
    works(push({"--password-file", file}), "not this");
  }

  const auto fails = [&](const Strings& arguments, const std::string& password, int status,
                         const std::string& words) {
    const Bridge refused(store, arguments, password);
    EXPECT_TRUE(refused.ends_with(status, words));
    EXPECT_EQ(refused.output().find("sesame"), std::string::npos) << refused.output();
  };
  fails(push(), "", 1, "needs a password");
  fails(push(), "shut sesame", 1, "refused the user name or the password");
  fails({"pull", "redis://ann" + at, "other"}, "sesame", 1, "NOPERM");
  fails({"push", "s", "redis://:sesame" + at}, "", 2, "SHMQ_BRIDGE_PASSWORD");
  fails({"push", "s", "redis://ann:open sesame/" + at}, "", 2, "SHMQ_BRIDGE_PASSWORD");
  fails({"push", "s", "redis://sesame" + at}, "", 2, "SHMQ_BRIDGE_PASSWORD");
  fails({"push", "s", server->port.url() + "?password=sesame"}, "", 2, "SHMQ_BRIDGE_PASSWORD");
  fails({"push", "redis://:sesame" + at, "s"}, "", 2, "push STREAM URL");
  fails(push({"--password", "sesame"}), "", 2, "unexpected argument");
  fails(push({"--password=sesame"}), "", 2, "unexpected argument");
  fails(push({"--password-file", "sesame"}), "", 2, "cannot read the password file");
  fails({"sesame"}, "", 2, "push STREAM URL");
}

TEST_F(BridgeTest, BadArgumentsAreRefusedBeforeAnythingIsMade) {
  const std::string at = "127.0.0.1:" + server->port.number();
  for (const auto& [arguments, words] : std::vector<std::pair<Strings, std::string>>{
           {{"push", "new"}, "push STREAM URL"},
           {{"push", "new", "redis://" + at, "--tls-no-verify"}, "begins with rediss://"},
           {{"push", "new", "rediss://" + at, "--tls-ca", "/dev/null"}, "PEM format"},
           {{"push", "new", "rediss://" + at, "--tls-key", "/dev/null"}, "needs --tls-cert"},
           {{"push", "new", "http://" + at}, "the URL must be"},
           {{"push", "new", at}, "the URL must be"},
           {{"push", "new", "redis://"}, "the URL must be"},
           {{"push", "new", "redis://127.0.0.1:65536"}, "port"},
           {{"pull", "redis://" + at + "/orders", "new"}, "--key"},
           {{"pull", "redis://" + at, "new", "--origin", "a"}, "only for push"},
           {{"push", "new", "redis://" + at, "--origin", ""}, "cannot be empty"}}) {
    EXPECT_TRUE(Bridge(store, arguments).ends_with(2, words));
  }
  EXPECT_EQ(store.stream_names(), Strings{"s"});
  EXPECT_EQ(bridge::parse_url("REDIS://a%40b@[::1]/2").address, (bridge::Address{"::1", 6379}));
  EXPECT_EQ(bridge::parse_url("redis://a%40b@localhost/").user, "a@b");
}

TEST_F(BridgeTest, FollowsASlotThroughAClusterAndOutlivesANode) {
  Cluster cluster(program);
  Server& first = cluster.nodes[0];
  Server& second = cluster.nodes[1];
  Server& third = cluster.nodes[2];
  Server& replica = cluster.nodes[3];
  const std::string seed = third.port.url();
  const Strings keys{"{b}kept", "{b}shared:origin:a", "{b}shared"};  // Slot 3300, on the first.
  const Stream back = store.stream("back");
  const Stream mixed = store.stream("mixed");
  const Bridge pusher(store, {"push", "s", seed, "--key", keys[0]});
  const Bridge puller(store, {"pull", seed, "back", "--key", keys[0]});
  const Bridge sharer(store, {"push", "s", seed, "--key", keys[2], "--origin", "a"});
  const Bridge gatherer(store, {"pull", seed, "mixed", "--key", keys[2]});
  const auto flows = [&](bool shared_too) {
    add(1000);
    const bool has_arrived = eventually(
        [&] { return back.length() == added && (!shared_too || mixed.length() >= added); });
    EXPECT_TRUE(has_arrived) << pusher.output() << puller.output() << sharer.output()
                             << gatherer.output();
    add(3000);  // In flight during the next step.
    return has_arrived;
  };
  const auto move = [&](Server& from, Server& to, const Strings& order) {
    cluster.begin_move(keys[0], from, to);
    for (const std::string& key : order) {
      ASSERT_TRUE(flows(false));
      Cluster::move_key(key, from, to);
      // The shared stream and its bookmark are now apart, or have been.
      ASSERT_TRUE(eventually([&] { return to.says({"INFO", "errorstats"}, "TRYAGAIN"); }));
    }
    ASSERT_TRUE(flows(true));  // By ASK alone.
    cluster.finish_move(to);
    ASSERT_TRUE(flows(true));
  };
  ASSERT_TRUE(flows(true));
  ASSERT_NO_FATAL_FAILURE(move(first, second, {keys[1], keys[0], keys[2]}));
  ASSERT_NO_FATAL_FAILURE(move(second, third, {keys[2], keys[0], keys[1]}));
  EXPECT_TRUE(first.says({"INFO", "errorstats"}, "errorstat_ASK"));

  // The node that dies is the only one that the bridges were told of.
  ASSERT_TRUE(eventually([&] { return replica.says({"CLUSTER", "NODES"}, " 3300 10923-"); }));
  third.kill();
  replica.call({"CLUSTER", "FAILOVER", "TAKEOVER"});
  ASSERT_TRUE(flows(true));
  ASSERT_TRUE(eventually([&] {
    return back.length() == added && bridge::number(*replica.call({"XLEN", keys[2]})) >= added;
  }));
  EXPECT_TRUE(same(content_of(replica, keys[0]), content_of(stream)));
  EXPECT_TRUE(same(content_of(back), content_of(stream)));
  EXPECT_TRUE(same(from_origin(content_of(replica, keys[2]), "a"), content_of(stream)));
}

}  // namespace
}  // namespace shmq::test::bridging
