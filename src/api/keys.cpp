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
keys::Keyspace& reaped(detail::StoreState& store) noexcept {
  store.keyspace.do_housekeeping();
  return store.keyspace;
}

// A name that is too long to be written is simply missing when it is read.
bool can_exist(std::string_view name) noexcept { return name.size() <= limits::stream_name_bytes; }

void check_size(const char* what, std::size_t size, std::size_t limit) {
  if (size <= limit) return;
  os::fail(Errc::too_large, std::string(what) + " may have " + std::to_string(limit) +
                                " bytes, not " + std::to_string(size) + "; shorten it");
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

keys::Assignment assignment(std::string_view name, std::string_view value,
                            const SetOptions& options) {
  check_size("a key's name", name.size(), limits::stream_name_bytes);
  check_size("a string", value.size(), limits::string_bytes);
  if (options.keep_deadline ? options.ttl || options.deadline : options.ttl && options.deadline) {
    os::fail(Errc::invalid_argument, "choose one of `ttl`, `deadline` and `keep_deadline`");
  }
  if (options.ttl && *options.ttl <= milliseconds::zero()) {
    os::fail(Errc::invalid_argument, "a string's `ttl` must be above zero");
  }
  keys::Assignment request{.name = name,
                           .value = value,
                           .only_if = options.only_if,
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

struct Facts {
  KeyType type = KeyType::none;
  DeadlineMs deadline = 0;
};

Facts facts_of(const std::shared_ptr<detail::StoreState>& store, std::string_view name) {
  if (!can_exist(name)) return {};
  keys::Keyspace& keyspace = reaped(*store);
  if (const FoundString found(keyspace, name); found) return {KeyType::string, found->deadline};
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

std::optional<std::string> Keys::get(std::string_view name) const {
  if (!can_exist(name)) return std::nullopt;
  keys::Keyspace& keyspace = reaped(*state_);
  if (const FoundString found(keyspace, name); found) return std::string(found->value);
  keys::check_is_no_log(keyspace, name);
  keyspace.events.emit(EventClass::key_miss, "keymiss", name);
  return std::nullopt;
}

bool Keys::set(std::string_view name, std::string_view value, const SetOptions& options) const {
  return keys::assign(state_->keyspace, assignment(name, value, options)).stored;
}

Exchange Keys::exchange(std::string_view name, std::string_view value,
                        const SetOptions& options) const {
  keys::Assignment request = assignment(name, value, options);
  request.wants_previous = true;
  return keys::assign(state_->keyspace, request);
}

std::optional<std::string> Keys::take(std::string_view name) const {
  return can_exist(name) ? keys::take(state_->keyspace, name) : std::nullopt;
}

std::int64_t Keys::increment(std::string_view name, std::int64_t by) const {
  check_size("a key's name", name.size(), limits::stream_name_bytes);
  return keys::increment(state_->keyspace, name, by);
}

KeyType Keys::type(std::string_view name) const { return facts_of(state_, name).type; }

bool Keys::remove(std::string_view name) const {
  return can_exist(name) && keys::remove(reaped(*state_), name);
}

bool Store::rename(std::string_view from, std::string_view to) const {
  check_size("a key's name", to.size(), limits::stream_name_bytes);
  return can_exist(from) && shmq::keys::rename(state_->keyspace, from, to);
}

bool Keys::expire(std::string_view name, milliseconds ttl, ExpireIf only_if) const {
  return can_exist(name) && keys::set_deadline(reaped(*state_), name, deadline_in(ttl), only_if);
}

bool Keys::expire_at(std::string_view name, Deadline deadline, ExpireIf only_if) const {
  return can_exist(name) &&
         keys::set_deadline(reaped(*state_), name, deadline_at(deadline), only_if);
}

bool Keys::persist(std::string_view name) const {
  return can_exist(name) && keys::set_deadline(reaped(*state_), name, 0, {.has_one = true});
}

Expiry Keys::expiry(std::string_view name) const {
  const Facts facts = facts_of(state_, name);
  if (facts.deadline == 0) return {.exists = facts.type != KeyType::none};
  return {true, Deadline(milliseconds(std::min<DeadlineMs>(facts.deadline, INT64_MAX)))};
}

std::vector<std::string> Keys::names(std::string_view pattern) const {
  state_->keyspace.reap_all();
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
  state_->keyspace.reap_all();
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
