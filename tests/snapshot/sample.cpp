#include "snapshot/sample.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "os/failure.hpp"

namespace shmq::test {
namespace {

using os::quote;

constexpr Deadline far_off{std::chrono::milliseconds(7'000'000'000'000)};

// Claimed with a chosen time, so that every sample is the same.
void deliver(const Group& group, std::string_view name, std::size_t count, std::uint32_t times) {
  Consumer consumer = group.consumer(name);
  const std::vector<Id> taken = ids(consumer.read({.count = count}));
  consumer.claim(taken, {}, {.delivered_at = Time(1'700'000'000'000ms), .deliveries = times});
}

void fill_orders(const Store& store) {
  const Stream orders = store.stream("orders", {.capacity = mib, .policy = Policy::drop_oldest});
  orders.set_token_window({3600s, 50});
  for (std::uint64_t ms = 1; ms <= 12; ++ms) {
    orders.add({{"user", std::to_string(ms)}, {"", ""}, {"user", "again"}}, {.id = Id{ms, 7}});
  }
  orders.add(Message::raw(std::string_view("\0\xff raw", 6)), {.id = Id{20, 0}});
  orders.add(Message::raw(""), {.id = Id{20, 1}});
  orders.add({{"once", "only"}}, {.id = Id{21, 0}, .token = {"till", "receipt-1"}});

  const Group billing = orders.group("billing");
  deliver(billing, "ann", 5, 1);
  deliver(billing, "bob", 3, 4);
  billing.create_consumer("idle");
  billing.ack(Id{2, 7});
  billing.release(std::array{Id{7, 7}});

  const Group rewound = orders.group("rewound");
  deliver(rewound, "", 10, 2);
  rewound.seek(Start::after({8, 7}), 100);
  orders.group("ahead", Start::after({1000, 0}));

  orders.trim_before({3, 0});
  orders.remove(Id{5, 7});
  orders.set_last_id({30, 3}, {.entries_added = 500});
  store.keys().expire_at("orders", far_off);
}

void dump_group(std::ostream& out, const Group& group) {
  const GroupInfo info = group.info();
  out << "  group " << quote(group.name()) << " delivered " << info.last_delivered_id << " read "
      << info.entries_read << " lag " << info.lag << '\n';
  for (const std::string& name : group.consumer_names()) {
    out << "    consumer " << quote(name) << '\n';
  }
  for (const PendingEntry& entry : group.pending()) {
    out << "    pending " << entry.id << ' '
        << (entry.released ? "released" : quote(entry.consumer)) << " at "
        << entry.delivered_at.time_since_epoch().count() << " times " << entry.deliveries << '\n';
  }
}

void dump_stream(std::ostream& out, const Stream& stream) {
  const StreamInfo info = stream.info();
  const TokenInfo tokens = stream.token_info();
  out << "  stream length " << info.length << " added " << info.entries_added << " last "
      << info.last_id << " removed " << info.max_removed_id << " capacity " << info.capacity
      << " policy " << static_cast<int>(info.policy) << "\n  tokens for "
      << tokens.window.lifetime.count() << " each " << tokens.window.per_producer << " added "
      << tokens.added << " repeated " << tokens.repeated << '\n';
  for (const Entry& entry : stream.range()) {
    out << "  " << entry.id() << (entry.is_raw() ? " raw" : "");
    for (const Field& field : entry) out << ' ' << quote(field.name) << '=' << quote(field.value);
    out << '\n';
  }
  for (const std::string& name : stream.group_names()) dump_group(out, stream.group(name));
}

}  // namespace

void fill_sample(const Store& store) {
  fill_orders(store);
  store.stream("");
  store.stream("emptied/\xff", {.policy = Policy::keep_all}).set_last_id(Id::max());

  List jobs = store.list("jobs", {.capacity = 64 * kib});
  for (const char* element : {"taken", "b", "", "removed", "c"}) jobs.push(Side::right, element);
  jobs.pop(Side::left);
  jobs.push(Side::left, "a");
  jobs.remove("removed");
  store.list("timed").push(Side::left, std::string_view("\0", 1));

  const Keys keys = store.keys();
  keys.expire_at("timed", far_off);
  keys.set("empty", "");
  keys.set("session", "old");
  keys.set("session", "caf\xc3\xa9", {.deadline = far_off + 1ms});
  keys.increment("stock", 100);
  keys.set("deleted", "x");
  keys.remove("deleted");
  keys.set_events("Ex");
}

std::string dump(const Store& store) {
  std::ostringstream out;
  const Keys keys = store.keys();
  out << "events " << quote(keys.events()) << '\n';
  for (const std::string& name : keys.names()) {
    out << "key " << quote(name);
    if (const auto deadline = keys.expiry(name).deadline) {
      out << " until " << deadline->time_since_epoch().count();
    }
    out << '\n';
    if (keys.type(name) == KeyType::string) {
      out << "  string " << quote(keys.get(name).value()) << '\n';
    } else if (keys.type(name) == KeyType::stream) {
      dump_stream(out, store.stream(name));
    } else {
      List list = store.list(name);
      for (const Entry& element : list.range()) {
        out << "  element " << quote(element[payload_field]) << '\n';
      }
    }
  }
  return out.str();
}

std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.native());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return bytes.str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << bytes << std::flush)) throw std::runtime_error("cannot write " + path.native());
}

void run_tar(const std::filesystem::path& directory, const std::vector<std::string>& words) {
  Child tar([&] {
    std::filesystem::current_path(directory);
    std::vector<std::string> command{SHMQ_CMAKE, "-E", "tar"};
    command.insert(command.end(), words.begin(), words.end());
    std::vector<char*> argv(command.size() + 1);
    std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
    ::execv(argv[0], argv.data());
    throw std::runtime_error("cannot run " SHMQ_CMAKE);
  });
  if (!tar.succeeds()) throw std::runtime_error("tar has failed");
}

DiskDirectory::DiskDirectory() {
  std::string name = SHMQ_DISK_DIR "/scratch-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
  path_ = name;
}

DiskDirectory::~DiskDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace shmq::test
