// Damages the sample store that version 0.2 wrote, looks at it, upgrades it, uses every key, and
// repairs it. Each call may throw shmq::Error and do nothing worse. One store in three is damaged
// after its upgrade instead, which reaches today's files of strings and lists.
//
// An input is a byte to choose the store, a byte to choose the first call, and a list of Patches.
#include <shmq/maintenance.hpp>
#include <shmq/observer.hpp>
#include <shmq/shmq.hpp>

#include "fuzz/calls.hpp"
#include "fuzz/damage.hpp"

namespace shmq::fuzz {
namespace {

namespace fs = std::filesystem;

using Files = std::vector<Image>;

Files files_of(const fs::path& store) {
  std::vector<fs::path> paths(fs::directory_iterator(store), fs::directory_iterator{});
  std::ranges::sort(paths);
  return {paths.begin(), paths.end()};
}

void write_store(const Files& files, const fs::path& path) {
  fs::create_directory(path);
  for (const Image& file : files) file.write_into(path);
}

std::vector<Files> prepare_stores() {
  limit_file_sizes();
  const fs::path samples = SHMQ_OLDER_STORES;
  std::vector<Files> all{files_of(samples / "memory"), files_of(samples / "disk")};
  const fs::path path = scratch() / "prepared";
  write_store(all.front(), path);
  {
    const Keys keys = Store::open(path.native()).keys();
    for (int round = 0; round < 40; ++round) keys.increment("n" + std::to_string(round % 12));
    keys.set("long", std::string(300, '\0'), {.ttl = std::chrono::hours(1000)});
    keys.remove("n3");
  }
  all.push_back(files_of(path));
  fs::remove_all(path);
  return all;
}

// The strings get half of the damage, since the upgrade changes them most.
Image& file_to_damage(Files& files, const Patch& patch) {
  std::vector<Image*> chosen;
  for (Image& file : files) {
    const bool has_strings = file.name().find("strings") != std::string::npos;
    if (has_strings == (patch.file % 2 == 0) && !file.is_blank()) chosen.push_back(&file);
  }
  return *chosen.at(patch.file / 2 % chosen.size());
}

void read_key(const Store& store, const std::string& name) {
  const Keys keys = store.keys();
  static_cast<void>(keys.expiry(name));
  const KeyType type = keys.type(name);
  if (type == KeyType::string) static_cast<void>(keys.get(name));
  if (type == KeyType::list) look_at(store.list(name).range());
  if (type == KeyType::stream) look_at(store.stream(name).range());
}

void read_all_keys(const Store& store) {
  for (const std::string& name : store.keys().names()) read_key(store, name);
}

void consume_orders(const Store& store) {
  Consumer consumer = store.stream("orders").group("billing").consumer("ann");
  consumer.ack(look_at(consumer.read_pending()));
  consumer.ack(look_at(consumer.read()));
}

void move_a_job(const Store& store) {
  List target = store.list("timed");
  store.list("jobs").move_to(target, Side::right, Side::left);
}

// Enough to make the strings move to another table.
void churn_strings(const Store& store) {
  const std::string value(20'000, 'v');
  for (int round = 0; round < 30; ++round) store.keys().set("churned", value);
}

using Call = void (*)(const Store&);
constexpr auto calls = std::to_array<Call>({
    read_all_keys,
    [](const Store& s) { static_cast<void>(s.keys().size()); },
    [](const Store& s) { static_cast<void>(s.keys().scan(0)); },
    [](const Store& s) { static_cast<void>(s.keys().events()); },
    [](const Store& s) { s.keys().increment("stock"); },
    [](const Store& s) { s.keys().append("session", "more"); },
    [](const Store& s) {
      s.keys().set_all({{"new", "1"}, {"empty", "2"}});
    },
    [](const Store& s) { s.keys().rename_if_free("empty", "renamed"); },
    [](const Store& s) { s.keys().persist("timed"); },
    [](const Store& s) { s.keys().expire_at("new", Deadline()); },
    churn_strings,
    [](const Store& s) { static_cast<void>(s.list("jobs").at(-2)); },
    [](const Store& s) { s.list("jobs").push(Side::left, "l"); },
    [](const Store& s) { s.list("jobs").push(Side::right, std::string(5'000, 'r')); },
    [](const Store& s) { look_at(s.list("jobs").pop_batch(Side::left, {.count = 2})); },
    move_a_job,
    [](const Store& s) { s.list("jobs").remove("b"); },
    [](const Store& s) { s.list("jobs").trim(1, -1); },
    [](const Store& s) { s.list("timed").pop(Side::right); },
    consume_orders,
    [](const Store& s) {
      s.stream("orders").add(Message::raw("x"), {.token = {"till", "r"}});
    },
    [](const Store& s) { s.keys().remove("jobs"); },
});

void use(const std::string& path, std::size_t first_call, bool damaged) {
  attempt(damaged, [&] { static_cast<void>(Observer::open(path).keys(Detail::segments)); });
  attempt(damaged, [&] {
    const Store store = Store::open(path);
    require(damaged || store.keys().get("stock") == "100", "an upgrade keeps the strings");
    for (std::size_t step = 0; step < calls.size(); ++step) {
      attempt(damaged, [&] { calls[(first_call + step) % calls.size()](store); });
    }
  });
  attempt(damaged, [&] { repair_store(path, Observer::open(path).check()); });
  attempt(damaged, [&] { read_all_keys(Store::open(path)); });
}

void run(std::string_view input) {
  static const std::vector<Files> prepared = prepare_stores();
  if (input.size() < 2) return;
  Files files = prepared[static_cast<std::uint8_t>(input[0]) % prepared.size()];
  const std::vector<Patch> patches = patches_in(input.substr(2));
  for (const Patch& patch : patches) file_to_damage(files, patch).apply(patch);

  const fs::path path = scratch() / "damaged";
  write_store(files, path);
  use(path, static_cast<std::uint8_t>(input[1]), !patches.empty());
  fs::remove_all(path);
}

}  // namespace

std::string random_input(std::mt19937_64& random) {
  return random_damage(random, [&] { return random(); });
}

}  // namespace shmq::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shmq::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
