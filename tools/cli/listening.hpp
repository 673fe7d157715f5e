// Printing what comes to a session that has subscribed.
#pragma once

#include <optional>

#include <shmq/selector.hpp>

#include "commands/subscriptions.hpp"
#include "console/output.hpp"

namespace shmq::cli {

class Listening {
 public:
  Listening(commands::Subscriptions& subscriptions, console::Format format) noexcept
      : subscriptions_(subscriptions), format_(format) {}

  /// Prints what is due now.
  void print_due() { print_pushes(Duration::zero()); }
  /// until_readable() and for_ever() go on printing for as long as there are subscriptions.
  void until_readable(int descriptor);
  void for_ever();

  /// Whether an error has ended the subscriptions.
  [[nodiscard]] bool failed() const noexcept { return failed_; }

 private:
  void print_pushes(Duration block);

  commands::Subscriptions& subscriptions_;
  console::Format format_;
  bool failed_ = false;
  std::optional<Selector> selector_;  // Has the session's present subscriber.
};

}  // namespace shmq::cli
