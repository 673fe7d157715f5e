// Says when to look again for keys that are missing, which a Selector cannot wait for.
#pragma once

#include <filesystem>

#include <shmq/options.hpp>

#include "common/descriptor.hpp"
#include "gateway/event_loop.hpp"

namespace shmq::gateway {

/// A new stream or list is a new file in the store's folder, which inotify reports. The file may
/// come a moment before the key does, so further looks follow, ever more seldom. Without inotify
/// they stay 10 ms apart.
class NewKeyWatcher {
 public:
  NewKeyWatcher(std::filesystem::path folder, EventLoop& loop)
      : folder_(std::move(folder)), loop_(loop) {}

  /// After a key was found missing.
  void start();
  /// When none is missing any more.
  void stop() noexcept;
  /// After a look at all of them, which began at that time.
  void looked(Instant began);

  [[nodiscard]] Instant next_look() const noexcept { return next_look_; }

 private:
  void on_event();
  void look_by(Instant time);

  std::filesystem::path folder_;
  EventLoop& loop_;
  common::Descriptor inotify_;
  int watch_ = -1;
  Instant next_look_ = Instant::max();
  Instant rested_at_{};  // Looks take a bounded share of the time, however many files appear.
  Duration pause_{};
};

}  // namespace shmq::gateway
