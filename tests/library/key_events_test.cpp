// Which calls emit which key events.
#include "library/keys_fixture.hpp"

namespace shmq::test {
namespace {

TEST_F(KeysTest, EventsAreOffUntilAChannelAndAClassAreChosen) {
  EXPECT_EQ(keys.events(), "");
  Subscriber subscriber = listen("", "*");
  for (const char* const letters : {"", "KE", "A", "KElt"}) {
    keys.set_events(letters);
    keys.set("k", "v");
    EXPECT_EQ(heard(subscriber), Texts{}) << letters;
  }
  keys.set_events("KEA");
  EXPECT_EQ(attach().keys().events(), "AKE");
  keys.set("new", "v");
  EXPECT_EQ(heard(subscriber), (Texts{"new set", "set new"}));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { keys.set_events("K?"); }, {"\"?\""}));
  keys.clear();
  EXPECT_EQ(heard(subscriber), Texts{});
  EXPECT_EQ(keys.events(), "AKE");
}

TEST_F(KeysTest, CallsOnKeysEmitRedissEvents) {
  Subscriber subscriber = listen("EAnocm");
  keys.set("k", "1", {.ttl = 1h});
  keys.increment("k");
  keys.persist("k");
  keys.expire("k", 0s);
  EXPECT_EQ(keys.get("k"), std::nullopt);
  store.stream("k");
  keys.set("k", "v", {.replace_any_type = true});
  EXPECT_EQ(heard(subscriber),
            (Texts{"new k", "set k", "expire k", "incrby k", "persist k", "del k", "keymiss k",
                   "new k", "overwritten k", "type_changed k", "set k"}));
}

TEST_F(KeysTest, CallsOnStreamsEmitRedissEventsAndOnlyForWhatChanged) {
  Subscriber subscriber = listen("Etg");
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  stream.add({{"a", "1"}}, {.max_length = 1});
  const Id id = stream.add({{"a", "2"}}, {.max_length = 1});
  Consumer consumer = group.consumer("c");
  EXPECT_EQ(heard(subscriber),
            (Texts{"xgroup-create s", "xadd s", "xadd s", "xtrim s", "xgroup-createconsumer s"}));

  consumer.ack(consumer.read());
  stream.group("g").create_consumer("c");
  stream.trim_to_length(1);
  group.delete_consumer("nobody");
  stream.destroy_group("none");
  EXPECT_FALSE(stream.try_add({{"a", "3"}}, {.id = id}));
  EXPECT_EQ(heard(subscriber), Texts{});

  for (int twice = 0; twice < 2; ++twice) stream.remove({&id, 1});
  stream.reserve(8).commit();
  stream.set_last_id(Id::max());
  group.seek(Start::oldest());
  group.delete_consumer("c");
  stream.destroy_group("g");
  for (int twice = 0; twice < 2; ++twice) stream.destroy();
  EXPECT_EQ(heard(subscriber), (Texts{"xdel s", "xadd s", "xsetid s", "xgroup-setid s",
                                      "xgroup-delconsumer s", "xgroup-destroy s", "del s"}));
}

}  // namespace
}  // namespace shmq::test
