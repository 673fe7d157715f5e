#include <shmq/keys.hpp>

#include <algorithm>

#include <shmq/store.hpp>

#include "api/state.hpp"
#include "keys/changes.hpp"
#include "keys/listing.hpp"
#include "keys/rename.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

using keys::DeadlineMs;
using keys::EventClass;
using keys::FoundString;
using std::chrono::milliseconds;

// Reads reap expired keys as writes do, so that memory is freed whatever the store is used for.
[[gnu::always_inline]] inline keys::Keyspace& reaped(detail::StoreState& store) noexcept {
  store.housekeeper.run();
  return store.keyspace;
}

// For a call that will look this name up.
[[gnu::always_inline]] inline keys::Keyspace& reaped(detail::StoreState& store,
                                                     std::string_view name) noexcept {
  if (const keys::Root* const root = store.keyspace.strings.known_root()) root->prefetch(name);
  return reaped(store);
}

// A name that is too long to be written is simply missing when it is read.
bool can_exist(std::string_view name) noexcept { return name.size() <= limits::stream_name_bytes; }

void check_name(std::string_view name) {
  keys::check_size("a key's name", name.size(), limits::stream_name_bytes);
}

void check_string(const Field& string) {
  check_name(string.name);
  keys::check_size("a string", string.value.size(), limits::string_bytes);
}

Deadline wall_now() noexcept { return Deadline(milliseconds(os::wall_ms())); }

DeadlineMs deadline_in(milliseconds ttl) {
  if (ttl <= milliseconds::zero()) return format::deadline_passed;
  const Deadline now = wall_now();
  if (ttl > Deadline::max() - now) {
    os::fail(Errc::invalid_argument, "that time to live ends beyond the clock's range; shorten it");
  }
  return static_cast<DeadlineMs>((now + ttl).time_since_epoch().count());
}

DeadlineMs deadline_at(Deadline deadline) noexcept {
  if (deadline <= wall_now()) return format::deadline_passed;
  return static_cast<DeadlineMs>(deadline.time_since_epoch().count());
}

keys::Assignment assignment(const SetOptions& options) {
  if (options.keep_deadline ? options.ttl || options.deadline : options.ttl && options.deadline) {
    os::fail(Errc::invalid_argument, "choose one of `ttl`, `deadline` and `keep_deadline`");
  }
  if (options.ttl && *options.ttl <= milliseconds::zero()) {
    os::fail(Errc::invalid_argument, "a string's `ttl` must be above zero");
  }
  keys::Assignment request{.only_if = options.only_if,
                           .expected = options.expected,
                           .replaces_any_type = options.replace_any_type};
  if (options.ttl) {
    request.deadline = deadline_in(*options.ttl);
  } else if (options.deadline) {
    request.deadline = deadline_at(*options.deadline);
  } else if (!options.keep_deadline) {
    request.deadline = 0;
  }
  return request;
}

// For a read that has found no string.
void report_miss(keys::Keyspace& keyspace, std::string_view name) {
  if (!can_exist(name)) return;
  keys::check_is_no_log(keyspace, name);
  keyspace.events.emit(EventClass::key_miss, "keymiss", name);
}

struct Facts {
  KeyType type = KeyType::none;
  DeadlineMs deadline = 0;
};

Facts facts_of(const std::shared_ptr<detail::StoreState>& store, std::string_view name) {
  if (!can_exist(name)) return {};
  keys::Keyspace& keyspace = reaped(*store, name);
  if (const FoundString found(keyspace, name); found) return {KeyType::string, found->deadline()};
  if (const auto found = detail::open_any_log(store, name)) {
    const DeadlineMs deadline = keys::deadline_of(*found->log);
    if (deadline != format::deadline_passed && keys::exists(*found->log)) {
      return {keys::type_of(*found->log), deadline};
    }
  }
  keyspace.events.emit(EventClass::key_miss, "keymiss", name);
  return {};
}

}  // namespace

std::optional<milliseconds> Expiry::ttl() const noexcept {
  if (!deadline) return std::nullopt;
  const Deadline now = wall_now();
  return std::max(*deadline, now) - now;
}

struct PinnedString::State {
  State(const std::shared_ptr<detail::StoreState>& of, std::string_view name)
      : store(of), found(reaped(*of, name), name) {}

  std::shared_ptr<detail::StoreState> store;  // Keeps the mappings.
  FoundString found;
};

PinnedString::State& PinnedString::state() noexcept {
  static_assert(sizeof(State) <= sizeof storage_ && alignof(State) <= 8);
  return *std::launder(reinterpret_cast<State*>(storage_));
}

// There is a State exactly while there are bytes.
PinnedString::PinnedString(const std::shared_ptr<detail::StoreState>& store,
                           std::string_view name) {
  const State& made = *new (storage_) State(store, name);
  if (made.found) {
    bytes_ = made.found->value();
  } else {
    std::destroy_at(&made);
    report_miss(store->keyspace, name);
  }
}

PinnedString::PinnedString(PinnedString&& other) noexcept
    : bytes_(std::exchange(other.bytes_, {})) {
  if (!*this) return;
  new (storage_) State(std::move(other.state()));
  std::destroy_at(&other.state());
}

PinnedString& PinnedString::operator=(PinnedString&& other) noexcept {
  if (this != &other) {
    std::destroy_at(this);
    std::construct_at(this, std::move(other));
  }
  return *this;
}

PinnedString::~PinnedString() {
  if (*this) std::destroy_at(&state());
}

PinnedString Keys::view(std::string_view name) const { return {state_, name}; }

std::optional<std::string> Keys::get(std::string_view name) const {
  keys::Keyspace& keyspace = reaped(*state_, name);
  if (const FoundString found(keyspace, name); found)
    return std::optional<std::string>(std::in_place, found.checked_value());
  report_miss(keyspace, name);
  return std::nullopt;
}

void Keys::get_all(std::span<const std::string_view> names,
                   const std::function<void(std::optional<std::string_view>)>& visit) const {
  keys::Keyspace& keyspace = reaped(*state_);
  keys::get_all(keyspace, names, [&, name = names.begin()](auto value) mutable {
    if (!value && keyspace.events.wants(EventClass::key_miss))
      os::throws(Errc::wrong_type, [&] { report_miss(keyspace, *name); });
    ++name;
    visit(value);
  });
}

std::vector<std::optional<std::string>> Keys::get_all(
    std::span<const std::string_view> names) const {
  std::vector<std::optional<std::string>> values;
  get_all(names, [&](std::optional<std::string_view> value) { values.emplace_back(value); });
  return values;
}

bool Keys::set(std::string_view name, std::string_view value, const SetOptions& options) const {
  check_string({name, value});
  return keys::assign(reaped(*state_, name), {name, value}, assignment(options)).stored;
}

bool Keys::set_all(std::span<const Field> strings, const SetOptions& options) const {
  std::ranges::for_each(strings, check_string);
  return keys::assign_all(reaped(*state_), strings, assignment(options));
}

Exchange Keys::exchange(std::string_view name, std::string_view value,
                        const SetOptions& options) const {
  check_string({name, value});
  keys::Assignment request = assignment(options);
  request.wants_previous = true;
  return keys::assign(reaped(*state_, name), {name, value}, request);
}

std::optional<std::string> Keys::take(std::string_view name) const {
  return get_and_expire(name, Deadline());
}

std::optional<std::string> Keys::get_and_expire(std::string_view name,
                                                std::optional<Deadline> deadline) const {
  if (!can_exist(name)) return std::nullopt;
  return keys::get_and_set_deadline(reaped(*state_, name), name,
                                    deadline ? deadline_at(*deadline) : 0);
}

std::int64_t Keys::increment(std::string_view name, std::int64_t by) const {
  check_name(name);
  return keys::increment(reaped(*state_, name), name, by);
}

std::string Keys::increment_float(std::string_view name, long double by) const {
  check_name(name);
  return keys::increment_float(reaped(*state_, name), name, by);
}

std::size_t Keys::append(std::string_view name, std::string_view tail) const {
  check_name(name);
  return keys::append(reaped(*state_, name), name, tail);
}

KeyType Keys::type(std::string_view name) const { return facts_of(state_, name).type; }

bool Keys::remove(std::string_view name) const {
  return can_exist(name) && keys::remove(reaped(*state_, name), name);
}

bool Store::rename(std::string_view from, std::string_view to) const {
  check_name(to);
  return can_exist(from) && shmq::keys::rename(reaped(*state_), from, to,
                                               shmq::keys::IfTaken::replace) == Renamed::done;
}

Renamed Keys::rename_if_free(std::string_view from, std::string_view to) const {
  check_name(to);
  if (!can_exist(from)) return Renamed::no_such_key;
  return keys::rename(reaped(*state_), from, to, keys::IfTaken::refuse);
}

bool Keys::expire(std::string_view name, milliseconds ttl, ExpireIf only_if) const {
  return can_exist(name) &&
         keys::set_deadline(reaped(*state_, name), name, deadline_in(ttl), only_if);
}

bool Keys::expire_at(std::string_view name, Deadline deadline, ExpireIf only_if) const {
  return can_exist(name) &&
         keys::set_deadline(reaped(*state_, name), name, deadline_at(deadline), only_if);
}

bool Keys::persist(std::string_view name) const {
  return can_exist(name) && keys::set_deadline(reaped(*state_, name), name, 0, {.has_one = true});
}

Expiry Keys::expiry(std::string_view name) const {
  const Facts facts = facts_of(state_, name);
  if (facts.deadline == 0) return {.exists = facts.type != KeyType::none};
  return {true, Deadline(milliseconds(std::min<DeadlineMs>(facts.deadline, INT64_MAX)))};
}

std::vector<std::string> Keys::names(std::string_view pattern) const {
  state_->housekeeper.reap_all();
  std::vector<std::string> names;
  ScanPage page;
  do {
    page = scan(page.cursor, {.pattern = pattern, .count = 4096});
    std::ranges::move(page.names, std::back_inserter(names));
  } while (page.cursor != 0);
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());  // A key may change type.
  return names;
}

ScanPage Keys::scan(std::uint64_t cursor, const ScanOptions& options) const {
  if (options.count == 0) os::fail(Errc::invalid_argument, "a scan's `count` must be at least 1");
  state_->peer.check_present();
  return keys::scan(reaped(*state_), cursor, options);
}

std::uint64_t Keys::size() const {
  state_->housekeeper.reap_all();
  return keys::count_keys(state_->keyspace);
}

void Keys::clear() const { keys::remove_all(state_->keyspace); }

void Keys::set_events(std::string_view letters) const {
  state_->peer.check_present();
  state_->keyspace.events.choose(letters);
  state_->peer.sync();
}

std::string Keys::events() const {
  state_->peer.check_present();
  return state_->keyspace.events.letters();
}

}  // namespace shmq
