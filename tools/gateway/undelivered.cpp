#include "gateway/undelivered.hpp"

#include <algorithm>
#include <filesystem>

namespace shmq::gateway {
namespace {

constexpr Duration first_retry = std::chrono::milliseconds(10);
constexpr Duration slowest_retry = std::chrono::seconds(1);

// Listing the store's keys opens each of them, which this spares nearly every start.
bool has_lists_aside(const Store& store) {
  return std::ranges::any_of(
      std::filesystem::directory_iterator(store.path()), [](const auto& file) {
        return file.path().filename().native().starts_with(commands::undelivered_prefix);
      });
}

}  // namespace

Undelivered::Undelivered(commands::Keyspace& keys, const Notify& notify)
    : keys_(keys), notify_(notify), pause_(first_retry) {
  if (!has_lists_aside(keys.store())) return;
  try {
    for (const Side side : {Side::left, Side::right}) {
      const std::string prefix = commands::aside_prefix(side);
      for (const std::string& name : keys.store().keys().names(prefix + '*')) {
        keys_aside_.insert(name.substr(prefix.size()));
      }
    }
  } catch (const Error& error) {
    notify_(std::string("cannot look for undelivered elements: ") + error.what());
  }
}

Undelivered::~Undelivered() {
  store_held();
  for (const commands::Popped& popped : held_) {
    notify_("lost what a client left unread from the list '" + popped.key +
            "', since the store could not take it back");
  }
}

void Undelivered::put_back(commands::Popped popped) {
  const bool waits_its_turn = !held_.empty();
  held_.push_back(std::move(popped));
  if (!waits_its_turn) store_held();
  if (held_.empty() && keys_aside_.empty()) return;
  pause_ = first_retry;
  next_try_ = std::min(next_try_, Clock::now() + pause_);
}

void Undelivered::on_alarm() {
  if (Clock::now() < next_try_) return;
  store_held();
  for (const std::string& key : std::vector(keys_aside_.begin(), keys_aside_.end())) move_back(key);
  pause_ = std::min(2 * pause_, slowest_retry);
  next_try_ = held_.empty() && keys_aside_.empty() ? Instant::max() : Clock::now() + pause_;
}

void Undelivered::store_held() {
  for (auto popped = held_.begin(); popped != held_.end();) {
    bool is_stored = true;
    try {
      popped->put_back(keys_);
    } catch (const Error&) {
      is_stored = false;
    }
    if (popped->has_set_aside && keys_aside_.insert(popped->key).second) {
      notify_("the list '" + popped->key +
              "' cannot take back what a client left unread; it waits in '" + popped->aside() +
              "' until it can");
    }
    popped = is_stored ? held_.erase(popped) : std::next(popped);
  }
}

void Undelivered::move_back(std::string_view key) {
  const auto waiting = keys_aside_.find(key);
  if (waiting == keys_aside_.end()) return;
  bool is_done = true;
  for (const Side side : {Side::left, Side::right}) {
    const std::string name = commands::aside_prefix(side).append(key);
    if (name.size() > limits::stream_name_bytes) continue;
    try {
      const auto aside = keys_.list(name);
      const auto list = keys_.list(key);
      while (aside->move_to(*list, side == Side::left ? Side::right : Side::left, side)) {
      }
    } catch (const Error&) {
      is_done = false;
    }
  }
  if (is_done) keys_aside_.erase(waiting);
}

}  // namespace shmq::gateway
