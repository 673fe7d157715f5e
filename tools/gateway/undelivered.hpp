// Elements that were popped for clients who left before their replies could be written.
//
// Each goes back to its list at once if it can. Otherwise it is set aside in the store, as
// commands/popped.hpp describes, and this moves it back as soon as the list takes it. A move leaves
// the element in exactly one of the two lists, whenever the gateway dies. Only an element that the
// store cannot take at all waits in this process's memory.
#pragma once

#include <functional>
#include <list>
#include <set>
#include <string>

#include "commands/popped.hpp"
#include "gateway/event_loop.hpp"

namespace shmq::gateway {

class Undelivered {
 public:
  using Notify = std::function<void(const std::string&)>;

  /// Finds what has been set aside before this gateway started.
  Undelivered(commands::Keyspace& keys, const Notify& notify);
  Undelivered(const Undelivered&) = delete;
  Undelivered& operator=(const Undelivered&) = delete;
  /// Makes a last attempt for those in memory, and reports any that is lost.
  ~Undelivered();

  void put_back(commands::Popped popped);

  /// Call it after a command, which may have made room in a key among its words.
  void retry_among(commands::Words words) {
    if (keys_aside_.empty()) return;
    for (const std::string_view word : words) move_back(word);
  }
  /// Tries all of them if that is due, since other processes can make room too.
  void on_alarm();
  [[nodiscard]] Instant next_try() const noexcept { return next_try_; }

 private:
  void store_held();
  void move_back(std::string_view key);

  commands::Keyspace& keys_;
  const Notify& notify_;
  std::list<commands::Popped> held_;
  std::set<std::string, std::less<>> keys_aside_;  // The keys whose elements wait in the store.
  Instant next_try_{};
  Duration pause_;
};

}  // namespace shmq::gateway
