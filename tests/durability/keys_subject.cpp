// A few names that are in turn strings, streams and lists, with and without deadlines.
//
// Each name must be as it was at some moment since the last sync, and the strings all as at one
// such moment. A log that is renamed must be neither lost nor doubled.
#include "durability/subject.hpp"
#include "keys/strings.hpp"
#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test {
namespace {

struct KeyModel {
  KeyType type = KeyType::none;
  std::string content{};  // Of a log: its one entry, which no other log has.
  std::optional<Deadline> deadline{};

  [[nodiscard]] bool is_log() const { return type == KeyType::stream || type == KeyType::list; }
  friend bool operator==(const KeyModel&, const KeyModel&) = default;
};

constexpr std::array<std::string_view, 6> key_names{"a", "b", "c", "d", "e", "f"};

struct KeysModel {
  std::array<KeyModel, key_names.size()> keys{};
  std::string events;

  [[nodiscard]] std::ptrdiff_t count_logs(const std::string& content) const {
    return std::ranges::count_if(
        keys, [&](const KeyModel& key) { return key.is_log() && key.content == content; });
  }
};

KeyModel read_key(const Store& store, std::string_view name) {
  KeyModel key{store.keys().type(name), "", store.keys().expiry(name).deadline};
  if (key.type == KeyType::string) key.content = store.keys().get(name).value();
  if (key.type == KeyType::list) key.content = store.list(name).at(0).value();
  if (key.type == KeyType::stream) {
    for (const Entry& entry : store.stream(name).range()) key.content += entry["is"];
  }
  return key;
}

KeysModel read_keys(const Store& store) {
  KeysModel found{.events = store.keys().events()};
  std::ranges::transform(key_names, found.keys.begin(),
                         [&](std::string_view name) { return read_key(store, name); });
  return found;
}

class KeysSubject final : public Subject {
 public:
  void attach(const Store& store) override {
    store_ = store;
    now_ = read_keys(store);
    synced();
  }
  void detach() override { store_.reset(); }

  bool step(std::mt19937_64& random) override {
    const std::size_t index = random() % key_names.size();
    const std::uint64_t choice = random() % 100;
    bool wrote = true;
    if (choice < 30) {
      set(index, random);
    } else if (choice < 35) {
      wrote = set_pair(index, (index + 1) % key_names.size(), std::to_string(random() % 1000));
    } else if (choice < 45) {
      wrote = increment(index);
    } else if (choice < 58) {
      wrote = store_->keys().remove(key_names[index]);
      become(index, {});
    } else if (choice < 72) {
      wrote = set_deadline(index, random_deadline(random));
    } else if (choice < 84) {
      wrote = rename(index, random() % key_names.size());
    } else if (choice < 97) {
      wrote = make_log(index, choice % 2 == 0 ? KeyType::stream : KeyType::list);
    } else if (choice < 99) {
      store_->keys().set_events(now_.events = now_.events == "gE" ? "xK" : "gE");
      states_.push_back(now_);
    } else {
      clear();
    }
    return wrote;
  }

  void synced() override { states_ = {now_}; }

  void check(const Store& store) const override {
    const KeysModel found = read_keys(store);
    require(some_state([&](const KeysModel& state) { return state.events == found.events; }),
            "the choice of events is lost");
    std::uint64_t count = 0;
    for (std::size_t index = 0; index < key_names.size(); ++index) {
      const KeyModel& key = found.keys[index];
      require(some_state([&](const KeysModel& state) { return state.keys[index] == key; }),
              key_names[index], " was never of type ", static_cast<int>(key.type), " with \"",
              key.content.substr(0, 20), "\" and that deadline");
      count += key.type == KeyType::none ? 0 : 1;
    }
    require(store.keys().size() == count, "the keys are miscounted");
    require(some_state([&](const KeysModel& state) { return has_strings_of(found, state); }),
            "the strings are of different moments");
    check_logs(found);
  }

  void exercise(const Store& store) const override {
    require_no_fault(store);
    check_timers(store);
    for (const std::string_view name : key_names) {
      const KeyModel key = read_key(store, name);
      if (!store.rename(name, "last")) continue;
      require(read_key(store, "last") == key, name, " has changed with its name");
    }
    store.keys().set("last", "41", {.replace_any_type = true});
    require(store.keys().increment("last") == 42 && store.keys().size() == 1, "writes fail");
  }

 private:
  template <class Holds>
  [[nodiscard]] bool some_state(Holds holds) const {
    return std::ranges::any_of(states_, holds);
  }

  // A log that has reached the disk displaces a string, even if its entry has not.
  [[nodiscard]] bool has_strings_of(const KeysModel& found, const KeysModel& state) const {
    for (std::size_t index = 0; index < key_names.size(); ++index) {
      const KeyModel& key = found.keys[index];
      if (key == state.keys[index]) continue;
      const auto has_log = [&](const KeysModel& any) { return any.keys[index].is_log(); };
      if (key.type == KeyType::string || !some_state(has_log)) return false;
    }
    return true;
  }

  void check_logs(const KeysModel& found) const {
    for (const KeyModel& key : states_.front().keys) {
      if (!key.is_log() || key.content.empty()) continue;
      const bool may_go =
          some_state([&](const KeysModel& state) { return state.count_logs(key.content) == 0; });
      const std::ptrdiff_t copies = found.count_logs(key.content);
      require(copies == 1 || (copies == 0 && may_go), "log ", key.content, " has ", copies,
              " names");
    }
  }

  static void check_timers(const Store& store) {
    peers::Peer peer(store.path(), os::access_for({}));
    keys::Strings strings(peer);
    const keys::Pin reading(strings.root());
    for (const std::string_view name : key_names) {
      const KeyModel key = read_key(store, name);
      if (!key.deadline) continue;
      const auto deadline = static_cast<std::uint64_t>(key.deadline->time_since_epoch().count());
      require(strings.next_deadline() != 0 && strings.next_deadline() <= deadline &&
                  reading.table() != nullptr,
              "nobody would wake for ", name);
      const auto timer = reading.find(keys::RecordKind::timer, name);
      require(!key.is_log() || (timer && timer.deadline() <= deadline), name, " has no timer");
    }
  }

  static std::optional<Deadline> random_deadline(std::mt19937_64& random) {
    if (random() % 3 == 0) return std::nullopt;
    return std::chrono::floor<std::chrono::hours>(std::chrono::system_clock::now()) + 48h +
           std::chrono::seconds(random() % 1000);
  }

  void become(std::size_t index, KeyModel key) {
    now_.keys[index] = std::move(key);
    states_.push_back(now_);
  }

  // Large values make the strings go from table to table.
  void set(std::size_t index, std::mt19937_64& random) {
    std::string value = std::to_string(random() % 1000);
    if (random() % 3 == 0) value = make_payload(random(), 16 + random() % 60'000);
    const std::optional<Deadline> deadline = random_deadline(random);
    store_->keys().set(key_names[index], value, {.deadline = deadline, .replace_any_type = true});
    if (now_.keys[index].is_log()) become(index, {});
    become(index, {KeyType::string, value, deadline});
  }

  bool set_pair(std::size_t one, std::size_t other, const std::string& value) {
    if (now_.keys[one].is_log() || now_.keys[other].is_log()) return false;
    store_->keys().set_all({{key_names[one], value}, {key_names[other], value}});
    now_.keys[one] = {KeyType::string, value};
    become(other, now_.keys[one]);
    return true;
  }

  bool increment(std::size_t index) {
    const KeyModel& old = now_.keys[index];
    if (old.is_log() || old.content.size() >= 16) return false;
    const std::int64_t sum = (old.content.empty() ? 0 : std::stoll(old.content)) + 1;
    require(store_->keys().increment(key_names[index]) == sum, "a sum is wrong");
    become(index, {KeyType::string, std::to_string(sum), old.deadline});
    return true;
  }

  bool set_deadline(std::size_t index, std::optional<Deadline> deadline) {
    const Keys keys = store_->keys();
    if (!(deadline ? keys.expire_at(key_names[index], *deadline)
                   : keys.persist(key_names[index]))) {
      return false;
    }
    become(index, {now_.keys[index].type, now_.keys[index].content, deadline});
    return true;
  }

  bool rename(std::size_t from, std::size_t to) {
    if (!store_->rename(key_names[from], key_names[to]) || from == to) return false;
    if (now_.keys[from].is_log() || now_.keys[to].is_log()) become(to, {});
    become(to, std::exchange(now_.keys[from], {}));
    return true;
  }

  // The log is synced under any policy, and the removal of a string before it is not.
  bool make_log(std::size_t index, KeyType type) {
    const std::string_view name = key_names[index];
    store_->keys().remove(name);
    become(index, {});
    const std::string content = std::to_string(++logs_made_);
    if (type == KeyType::stream) {
      const Stream stream = store_->stream(name);
      become(index, {type});
      stream.add({{"is", content}});
      stream.sync();
    } else {
      List list = store_->list(name);
      list.push(Side::left, content);
      list.sync();
    }
    become(index, {type, content});
    return true;
  }

  void clear() {
    store_->keys().clear();
    now_.keys = {};
    states_.push_back(now_);
  }

  std::optional<Store> store_;
  KeysModel now_;
  std::vector<KeysModel> states_;  // From the last sync on.
  std::uint64_t logs_made_ = 0;
};

}  // namespace

std::unique_ptr<Subject> keys_subject() { return std::make_unique<KeysSubject>(); }

}  // namespace shmq::test
