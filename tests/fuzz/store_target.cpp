// Damages a prepared store, then makes every kind of call on its stream. Each may throw shmq::Error
// and do nothing worse. An input is a byte to choose the store, a byte to choose the first call,
// and a list of Patches.
#include <future>
#include <optional>
#include <thread>

#include <shmq/shmq.hpp>

#include "fuzz/calls.hpp"
#include "fuzz/damage.hpp"

namespace shmq::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kib = 1024;
constexpr Duration instant{1};  // Long enough to take a doorbell and join a wait list.

// Zeroes, so that patches aimed at used words hit the structure.
Message blank(std::size_t size) {
  static const std::string zeroes(16 * kib, '\0');
  return Message::raw(std::string_view(zeroes).substr(0, size));
}

// Chosen IDs make the same files each time, apart from identities and delivery times.
void add_some(const Stream& stream, int count, std::size_t size) {
  for (int i = 0; i < count; ++i) {
    const AddOptions options{.ms = stream.info().entries_added / 4 + 1};
    if (i % 3 == 0) stream.add({{"key", "value"}, {"", ""}}, options);
    if (i % 3 == 1) stream.add(blank(size), options);
    if (i % 3 == 2) stream.add_batch(std::array{blank(1), blank(size / 2), blank(0)}, options);
  }
}

void prepare_one_segment(const Stream& stream) {
  add_some(stream, 3, 8);
  stream.group("g").consumer("c").read({.count = 2});
}

void prepare_lapped_with_a_gap(const Stream& stream) {
  stream.set_capacity(32 * kib);
  Consumer consumer = stream.group("g").consumer("c");
  add_some(stream, 1, 8);
  consumer.read();  // Stays pending, so its segment stays while later ones go.
  for (int round = 0; round < 12; ++round) {
    add_some(stream, 3, 2 * kib);
    if (round < 10) consumer.ack(consumer.read());
  }
  stream.group("g").consumer("d").read({.count = 3});
  stream.group("h", Start::now()).consumer("c").read({.block = instant, .spin = {}});
}

void prepare_overrun_and_trimmed(const Stream& stream) {
  stream.set_capacity(16 * kib);
  stream.set_policy(Policy::drop_oldest);
  Consumer consumer = stream.group("g").consumer("c");
  stream.group("gone");
  stream.group("h");
  add_some(stream, 24, 2 * kib);
  consumer.read({.count = 6});
  stream.trim_to_length(8);
  stream.group("g").seek(Start::oldest());
  stream.group("g").consumer("d").read({.count = 2});
  stream.group("g").delete_consumer("d");
  stream.destroy_group("gone");
}

void prepare_full(const Stream& stream) {
  stream.set_capacity(16 * kib);
  stream.set_policy(Policy::keep_all);
  Consumer consumer = stream.group("g").consumer("c");
  while (stream.try_add(blank(900), {.ms = 1, .block = instant})) consumer.read({.count = 1});
}

void prepare_tokens_and_removals(const Stream& stream) {
  for (const char* message : {"one", "two", "three"}) {
    stream.add(blank(kib), {.ms = stream.info().entries_added / 4 + 1, .token = {"p", message}});
    add_some(stream, 3, kib);
  }
  const Batch held = stream.group("g").consumer("c").read({.count = 9});
  stream.remove(std::array{held[1].id(), held[2].id(), held[7].id(), stream.last_id()});
  stream.group("g").release(std::array{held[0].id(), held[1].id()}, {.blame = Blame::fatal});
  stream.set_last_id({9, 0});
}

struct Prepared {
  Image store;
  Image stream;
  Image bystander;
};

std::vector<Prepared> prepare_stores() {
  limit_file_sizes();
  std::vector<Prepared> all;
  const fs::path path = scratch() / "prepared";
  for (const auto prepare :
       {prepare_one_segment, prepare_lapped_with_a_gap, prepare_overrun_and_trimmed, prepare_full,
        prepare_tokens_and_removals}) {
    const Store store = Store::open(path.native());
    const Stream stream = store.stream("s", {.capacity = 64 * kib});
    prepare(stream);
    store.stream("b").add({{"key", "safe"}});
    // The copies show these as left by a dead process.
    const Batch held = stream.range({.count = 1});
    const auto reserved = stream.try_reserve(8);
    all.push_back({Image(path / "store"), Image(path / "s.stream"), Image(path / "b.stream")});
    fs::remove_all(path);
  }
  return all;
}

Group group(const Stream& stream) { return stream.group("g"); }
Consumer consumer(const Stream& stream) { return group(stream).consumer("c"); }

std::vector<Id> pending_ids(const Stream& stream) {
  std::vector<Id> ids = {{1, 0}, {2, 1}, {9, 0}, {14, 0}};
  for (const PendingEntry& entry : group(stream).pending()) ids.push_back(entry.id);
  return ids;
}

void read_from_each_start(const Stream& stream) {
  for (const Start start : {Start::oldest(), Start::after({9, 1}), Start::newest(), Start::now()}) {
    Reader reader = stream.reader(start);
    look_at(reader.read({.count = 3, .block = instant, .spin = {}}));
    reader.skip_to_newest();
    look_at(reader.read());
  }
}

void select(const Stream& stream) {
  Reader reader = stream.reader(Start::now());
  Consumer member = consumer(stream);
  Selector selector;
  selector.add(reader);
  selector.add(member);
  selector.wait({.block = instant, .spin = {}});
}

void fill_in_place(const Stream& stream) {
  Reservation room = stream.reserve(100);
  look_at({reinterpret_cast<const char*>(room.bytes().data()), room.bytes().size()});
  std::ranges::fill(room.bytes(), std::byte{1});
  room.commit();
}

void lap(const Stream& stream) {
  Consumer member = consumer(stream);
  for (std::size_t round = 0; round < 12; ++round) {
    static_cast<void>(stream.try_add(blank(600 * round), {.block = instant}));
    member.ack(look_at(member.read()));
  }
}

// Damage may leave it nothing to do, so it is stopped after a while.
void work(const Stream& stream) {
  const auto fail = [](const Entry&) { throw std::runtime_error("no good"); };
  const Worker worker(group(stream), fail, {.max_deliveries = 2, .dead_letter_stream = "b"});
  std::packaged_task task([&](const std::stop_token& stop) { worker.run(stop); });
  std::future<void> result = task.get_future();
  std::jthread thread(std::move(task));
  result.wait_for(std::chrono::milliseconds(2));
  thread.request_stop();
  result.get();
}

void remove_in_each_way(const Stream& stream) {
  const std::vector<Id> ids = pending_ids(stream);
  stream.remove(ids, References::respect);
  stream.remove(std::span(ids).first(2));
  stream.remove(std::span(ids).last(1), References::remove);
  group(stream).ack_and_remove(std::span(ids).last(3));
}

using Call = void (*)(const Stream&);
constexpr auto calls = std::to_array<Call>({
    [](const Stream& s) { static_cast<void>(s.info()); },
    [](const Stream& s) { static_cast<void>(s.length()); },
    [](const Stream& s) { look_at(s.range()); },
    [](const Stream& s) { look_at(s.reverse_range()); },
    [](const Stream& s) {
      look_at(s.range({{1, 2}, {12, 0}, 9}));
    },
    [](const Stream& s) {
      look_at(s.reverse_range({{1, 2}, {12, 0}, 9}));
    },
    read_from_each_start,
    [](const Stream& s) { static_cast<void>(s.group_names()); },
    [](const Stream& s) { static_cast<void>(group(s).consumer_names()); },
    [](const Stream& s) { static_cast<void>(group(s).lag()); },
    [](const Stream& s) { static_cast<void>(group(s).pending_summary()); },
    [](const Stream& s) { static_cast<void>(group(s).pending({.consumer = "c"})); },
    [](const Stream& s) { look_at(consumer(s).read_pending()); },
    [](const Stream& s) { look_at(consumer(s).read({.count = 2})); },
    [](const Stream& s) { look_at(group(s).consumer("new").claim(pending_ids(s))); },
    [](const Stream& s) { look_at(s.group("h").consumer("c").read_no_ack({.block = instant})); },
    select,
    [](const Stream& s) {
      s.add({{"key", "value"}});
    },
    [](const Stream& s) {
      s.add_batch(std::array{blank(9), blank(3 * kib), blank(0)});
    },
    fill_in_place,
    [](const Stream& s) { static_cast<void>(s.token_info()); },
    [](const Stream& s) {
      s.add(blank(8), {.token = {"p", "two"}}), s.add(blank(8), {.token = {"q"}});
    },
    [](const Stream& s) { s.set_token_window({.per_producer = 2}); },
    [](const Stream& s) {
      static_cast<void>(group(s).info()), static_cast<void>(group(s).consumers());
    },
    work,
    [](const Stream& s) { look_at(consumer(s).claim(pending_ids(s), {}, {.force = true})); },
    [](const Stream& s) { look_at(consumer(s).auto_claim({.count = 3}).entries); },
    [](const Stream& s) { group(s).release(pending_ids(s), {.force = true}); },
    [](const Stream& s) { look_at(consumer(s).claim_idle({}, 3).entries); },
    remove_in_each_way,
    [](const Stream& s) { s.trim({.max_length = 9, .references = References::respect}); },
    [](const Stream& s) {
      s.trim({.max_length = 5, .references = References::remove, .limit = 3});
    },
    [](const Stream& s) {
      group(s).advance_to({3, 0});
    },
    [](const Stream& s) { s.set_last_id(s.last_id().next().value_or(Id::max())); },
    [](const Stream& s) { group(s).ack(pending_ids(s)); },
    [](const Stream& s) { group(s).delete_consumer("c"); },
    [](const Stream& s) {
      group(s).seek(Start::after({1, 1}));
    },
    [](const Stream& s) { look_at(s.group("new").consumer("c").read({.count = all})); },
    [](const Stream& s) { s.destroy_group("new"); },
    [](const Stream& s) { s.destroy_group("h"); },
    lap,
    [](const Stream& s) {
      s.trim_before({3, 0});
    },
    [](const Stream& s) { s.add(blank(8), {.max_length = 2}); },
    [](const Stream& s) { s.trim_to_length(0), s.set_last_id({}); },
    [](const Stream& s) { s.set_policy(Policy::drop_oldest); },
    [](const Stream& s) {
      s.set_capacity(32 * kib);
      s.prefault(512);
    },
});

void use(const fs::path& path, std::size_t first_call, bool damaged, bool store_file_damaged) {
  std::optional<Store> store;
  if (attempt(store_file_damaged, [&] { store = Store::open(path.native()); })) return;
  attempt(damaged, [&] { static_cast<void>(store->stream_names()); });
  attempt(damaged, [&] {
    const Stream stream = store->stream("s");
    for (std::size_t step = 0; step < calls.size(); ++step) {
      attempt(damaged, [&] { calls[(first_call + step) % calls.size()](stream); });
    }
  });

  // The harm stays in the one stream, and deleting that, as the error advises, is the cure.
  std::error_code refusal = attempt(damaged, [&] { store->destroy_stream("s"); });
  // One bit tells a stream's file from a list's, and a list is deleted as any key is.
  if (refusal == Errc::wrong_type) refusal = attempt(damaged, [&] { store->keys().remove("s"); });
  if (store_file_damaged) return;
  const Batch other = store->stream("b").range();
  require(other.front()["key"] == "safe", "other streams are unharmed");
  if (refusal == Errc::version_mismatch) return;
  require(!refusal, "a damaged stream can be deleted");
  require(store->stream("s").length() == 0, "a deleted stream's name can be used again");
}

bool hits_store_file(const Patch& patch) { return patch.file % 8 == 0; }

void run(std::string_view input) {
  static const std::vector<Prepared> prepared = prepare_stores();
  if (input.size() < 2) return;
  Prepared files = prepared[static_cast<std::uint8_t>(input[0]) % prepared.size()];
  bool store_file_damaged = false;
  const std::vector<Patch> patches = patches_in(input.substr(2));
  for (const Patch& patch : patches) {
    (hits_store_file(patch) ? files.store : files.stream).apply(patch);
    store_file_damaged = store_file_damaged || hits_store_file(patch);
  }

  const fs::path path = scratch() / "damaged";
  fs::create_directory(path);
  for (const Image* file : {&files.store, &files.stream, &files.bystander}) file->write_into(path);
  use(path, static_cast<std::uint8_t>(input[1]), !patches.empty(), store_file_damaged);
  fs::remove_all(path);
}

}  // namespace

std::string random_input(std::mt19937_64& random) {
  return random_damage(random, [&] { return random() % 40 == 0 ? 0 : 1; });
}

}  // namespace shmq::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shmq::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
