// shmq.h: its errors, options and stops. tools/examples/mailer.c is the test that it is C.
#include <shmq/shmq.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "support/support.hpp"

namespace shmq::test {
namespace {

template <class Handle>
using Owned = std::unique_ptr<Handle, void (*)(Handle*)>;

template <class Handle, class Open, class... Arguments>
Owned<Handle> make(void (*free)(Handle*), Open open, Arguments... arguments) {
  Handle* handle = nullptr;
  EXPECT_EQ(open(arguments..., &handle), SHMQ_OK) << shmq_last_error();
  return {handle, free};
}

template <class Options>
Options sized() {
  Options options{};
  options.size = sizeof options;
  return options;
}

std::string text(shmq_bytes bytes) { return {static_cast<const char*>(bytes.data), bytes.size}; }
shmq_message raw(const char* payload) { return {nullptr, 0, shmq_text(payload)}; }

class CInterface : public StoreTest {
 protected:
  std::string payload(std::size_t index = 0) {
    shmq_bytes bytes{};
    EXPECT_EQ(shmq_entry_payload(shmq_batch_entry(batch.get(), index), &bytes), SHMQ_OK);
    return text(bytes);
  }

  Stream small = store.stream("s", {.capacity = limits::min_capacity});
  Owned<shmq_store> own = make(shmq_store_free, shmq_store_open, path.c_str(), nullptr);
  Owned<shmq_stream> stream = make(shmq_stream_free, shmq_stream_open, own.get(), "s", nullptr);
  Owned<shmq_group> group = make(shmq_group_free, shmq_group_open, stream.get(), "g", nullptr);
  Owned<shmq_consumer> me = make(shmq_consumer_free, shmq_consumer_open, group.get(), "me");
  Owned<shmq_batch> batch = make(shmq_batch_free, shmq_batch_create);
  Owned<shmq_stop> stop = make(shmq_stop_free, shmq_stop_create);
  shmq_message hello = raw("hello");
};

TEST_F(CInterface, HasACodeForEachErrc) {
  // clang-format off
  const std::vector<std::pair<int, Errc>> pairs{
      {SHMQ_E_FULL, Errc::full}, {SHMQ_E_TOO_LARGE, Errc::too_large},
      {SHMQ_E_ID_TOO_SMALL, Errc::id_too_small}, {SHMQ_E_IDS_EXHAUSTED, Errc::ids_exhausted},
      {SHMQ_E_STREAM_DELETED, Errc::stream_deleted}, {SHMQ_E_NO_SUCH_GROUP, Errc::no_such_group},
      {SHMQ_E_GROUP_EXISTS, Errc::group_exists}, {SHMQ_E_NO_SUCH_FIELD, Errc::no_such_field},
      {SHMQ_E_INVALID_ARGUMENT, Errc::invalid_argument},
      {SHMQ_E_LIMIT_REACHED, Errc::limit_reached}, {SHMQ_E_PINNED, Errc::pinned},
      {SHMQ_E_NO_SPACE, Errc::no_space}, {SHMQ_E_PERMISSION_DENIED, Errc::permission_denied},
      {SHMQ_E_UNTRUSTED, Errc::untrusted}, {SHMQ_E_FOREIGN_FILE, Errc::foreign_file},
      {SHMQ_E_VERSION_MISMATCH, Errc::version_mismatch}, {SHMQ_E_CORRUPT, Errc::corrupt},
      {SHMQ_E_REMOVED, Errc::removed}, {SHMQ_E_WRONG_TYPE, Errc::wrong_type},
      {SHMQ_E_NOT_AN_INTEGER, Errc::not_an_integer}, {SHMQ_E_OVERFLOW, Errc::overflow},
      {SHMQ_E_NAME_IN_USE, Errc::name_in_use}, {SHMQ_E_SYNC_FAILED, Errc::sync_failed},
      {SHMQ_E_IN_USE, Errc::in_use}, {SHMQ_E_UNSUPPORTED, Errc::unsupported},
      {SHMQ_E_CONFLICT, Errc::conflict}, {SHMQ_E_NOT_A_FLOAT, Errc::not_a_float}};
  // clang-format on
  for (const auto& [code, errc] : pairs) EXPECT_EQ(code, static_cast<int>(errc));
  EXPECT_EQ(error_category().message(static_cast<int>(pairs.size()) + 1), "unknown error");
  EXPECT_EQ(SHMQ_EVENT_EXPIRED, static_cast<int>(WorkerEvent::Kind::expired));
}

TEST_F(CInterface, ReportsErrorsWithTheirMessage) {
  shmq_store* none = nullptr;
  EXPECT_EQ(shmq_store_open((path / "a/b/c").c_str(), nullptr, &none), -ENOENT);
  EXPECT_EQ(none, nullptr);
  EXPECT_EQ(shmq_stream_add(stream.get(), nullptr, nullptr, nullptr), SHMQ_E_INVALID_ARGUMENT);
  EXPECT_EQ(shmq_stream_add(nullptr, &hello, nullptr, nullptr), SHMQ_E_INVALID_ARGUMENT);
  const shmq_field field{shmq_text("a"), shmq_text("b")};
  const shmq_message both{&field, 1, shmq_text("would be lost")};
  EXPECT_EQ(shmq_stream_add(stream.get(), &both, nullptr, nullptr), SHMQ_E_INVALID_ARGUMENT);
  const auto list = make(shmq_list_free, shmq_list_open, own.get(), "l", nullptr);
  EXPECT_EQ(shmq_list_push(list.get(), 2, shmq_text("x"), nullptr), SHMQ_E_INVALID_ARGUMENT);
  while (small.try_add(Message::raw("hello"))) continue;
  EXPECT_EQ(shmq_stream_add(stream.get(), &hello, nullptr, nullptr), SHMQ_E_FULL);
  EXPECT_NE(std::strstr(shmq_last_error(), "is full at its capacity"), nullptr);
  std::jthread([] { EXPECT_STREQ(shmq_last_error(), ""); });
}

TEST_F(CInterface, TakesOptionsOfEarlierAndLaterVersions) {
  for (int count = 0; count < 5; ++count) shmq_stream_add(stream.get(), &hello, nullptr, nullptr);
  struct Later {
    shmq_read_options known;
    std::uint64_t added;
  } later{{offsetof(shmq_read_options, block_ns), 2, SHMQ_FOREVER, nullptr, 0}, 0};
  const auto read = [&] { return shmq_consumer_read(me.get(), &later.known, batch.get()); };
  for (const std::size_t expected : {2U, 2U, 1U, 0U}) {  // It must not see the `block_ns`.
    ASSERT_EQ(read(), SHMQ_OK);
    EXPECT_EQ(shmq_batch_size(batch.get()), expected);
  }
  later.known = {sizeof later, 0, 0, nullptr, 0};
  EXPECT_EQ(read(), SHMQ_OK);
  later.added = 1;
  EXPECT_EQ(read(), SHMQ_E_INVALID_ARGUMENT);
  later.known.size = 0;
  EXPECT_EQ(read(), SHMQ_E_INVALID_ARGUMENT);
}

TEST_F(CInterface, AddsInEveryWay) {
  const std::array fields{shmq_field{shmq_text("a"), shmq_text("1")},
                          shmq_field{shmq_text("b"), shmq_text("2")}};
  const std::array messages{shmq_message{fields.data(), 2, {}}, raw("x"),
                            shmq_message{&fields[1], 1, {}}};
  shmq_id id{};
  ASSERT_EQ(shmq_stream_add_batch(stream.get(), messages.data(), 3, nullptr, &id), SHMQ_OK);
  auto options = sized<shmq_add_options>();
  options.if_last_id = &id;
  const auto producer = make(shmq_producer_free, shmq_producer_open, stream.get());
  EXPECT_EQ(shmq_producer_add(producer.get(), &hello, &options, nullptr), SHMQ_OK);
  EXPECT_EQ(shmq_producer_add(producer.get(), &hello, &options, nullptr), SHMQ_E_CONFLICT);
  const shmq_reserve_options room{sizeof room, fields.data(), 1, 512, 0, nullptr};
  const auto frame = make(shmq_reservation_free, shmq_stream_reserve, stream.get(), 9U, &room);
  std::memcpy(shmq_reservation_data(frame.get()), "pixels", 6);
  ASSERT_EQ(shmq_reservation_shrink(frame.get(), 6), SHMQ_OK);
  ASSERT_EQ(shmq_reservation_commit(frame.get(), nullptr, nullptr), SHMQ_OK);

  own.reset();  // Handles keep what they need.
  stream.reset();
  ASSERT_EQ(shmq_consumer_read(me.get(), nullptr, batch.get()), SHMQ_OK);
  ASSERT_EQ(shmq_batch_size(batch.get()), 5U);
  EXPECT_EQ(payload(1) + payload(3) + payload(4), "xhellopixels");
  EXPECT_EQ(shmq_batch_entry(batch.get(), 5), nullptr);
  const shmq_entry* const third = shmq_batch_entry(batch.get(), 2);
  EXPECT_EQ(shmq_entry_id(third).seq, id.seq);
  shmq_bytes value{};
  EXPECT_EQ(shmq_entry_find(third, "a", &value), SHMQ_E_NO_SUCH_FIELD);
  shmq_field first{};
  std::size_t count = 0;
  ASSERT_EQ(shmq_entry_fields(shmq_batch_entry(batch.get(), 0), &first, 1, &count), SHMQ_OK);
  EXPECT_EQ(text(first.name) + text(first.value) + std::to_string(count), "a12");
  ASSERT_EQ(shmq_consumer_ack_batch(me.get(), batch.get(), &count), SHMQ_OK);
  EXPECT_EQ(count, 5U);
}

TEST_F(CInterface, AddsManyFieldsAndWaitsForRoom) {
  const std::vector fields(40, shmq_field{shmq_text("a"), shmq_text("1")});
  const shmq_message message{fields.data(), fields.size(), {}};
  auto options = sized<shmq_add_options>();
  options.block_ns = Duration(20ms).count();
  while (small.try_add(std::vector(40, Field{"a", "1"}))) continue;
  const auto start = std::chrono::steady_clock::now();
  EXPECT_EQ(shmq_stream_add(stream.get(), &message, &options, nullptr), SHMQ_E_FULL);
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  options.max_length = 1;
  ASSERT_EQ(shmq_stream_add(stream.get(), &message, &options, nullptr), SHMQ_OK);
  const Batch left = small.range();
  EXPECT_EQ(std::vector(left[0].begin(), left[0].end()), std::vector(40, Field{"a", "1"}));
}

TEST_F(CInterface, MovesBetweenLists) {
  const auto from = make(shmq_list_free, shmq_list_open, own.get(), "from", nullptr);
  const auto to = make(shmq_list_free, shmq_list_open, own.get(), "to", nullptr);
  store.list("from").push(Side::left, "job");
  ASSERT_EQ(shmq_list_move(from.get(), SHMQ_LEFT, to.get(), SHMQ_RIGHT, nullptr, batch.get()),
            SHMQ_OK);
  EXPECT_EQ(payload(), "job");
  std::uint64_t removed = 0;
  ASSERT_EQ(shmq_list_remove(to.get(), shmq_text("job"), 1, &removed), SHMQ_OK);
  EXPECT_EQ(removed, 1U);
}

TEST_F(CInterface, AWorkerAnswersARequestAndAnotherThreadStopsIt) {
  auto options = sized<shmq_worker_options>();
  options.stop = stop.get();
  const shmq_handler echo = [](void*, const shmq_entry* entry, shmq_job* job) -> const char* {
    shmq_message reply{};
    shmq_entry_payload(entry, &reply.payload);
    return shmq_job_reply(job, &reply, nullptr) == SHMQ_OK ? nullptr : shmq_last_error();
  };
  const std::jthread worker([&, served = group.get()] {
    EXPECT_EQ(shmq_worker_run(&served, 1, echo, nullptr, &options), SHMQ_OK);
  });
  EXPECT_EQ(shmq_stream_request(stream.get(), &hello, patience.count(), nullptr, batch.get()),
            SHMQ_OK);
  EXPECT_EQ(payload(), "hello");
  shmq_stop_request(stop.get());
}

TEST_F(CInterface, ASignalHandlerEndsEachKindOfWait) {
  const auto reading = [&] {
    const shmq_read_options options{sizeof options, 0, SHMQ_FOREVER, stop.get(), 0};
    EXPECT_EQ(shmq_consumer_read(me.get(), &options, batch.get()), SHMQ_E_STOPPED);
  };
  const auto working = [&, served = group.get()] {
    auto options = sized<shmq_worker_options>();
    options.stop = stop.get();
    const shmq_handler idle = [](void*, const shmq_entry*, shmq_job*) -> const char* { return {}; };
    EXPECT_EQ(shmq_worker_run(&served, 1, idle, nullptr, &options), SHMQ_OK);
  };
  const auto adding = [&] {
    auto options = sized<shmq_add_options>();
    options.block_ns = SHMQ_FOREVER;
    options.stop = stop.get();
    shmq_status status = SHMQ_OK;
    while (status == SHMQ_OK) status = shmq_stream_add(stream.get(), &hello, &options, nullptr);
    EXPECT_EQ(status, SHMQ_E_STOPPED);
  };
  static shmq_stop* to_stop = nullptr;
  to_stop = stop.get();
  for (const auto& wait : std::array<std::function<void()>, 3>{reading, working, adding}) {
    Child child([&] {
      std::signal(SIGUSR1, [](int) { shmq_stop_request_from_signal(to_stop); });
      wait();
    });
    child.await_sleep();
    ::kill(child.pid(), SIGUSR1);
    EXPECT_TRUE(child.succeeds());
  }
}

}  // namespace
}  // namespace shmq::test
