#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include <shmq/export.hpp>
#include <shmq/group.hpp>

namespace shmq {

/// The entries that one group's workers have given up on. Each is named by the ID that it had in
/// its own stream, which is its field `dead.id`. Thread-safe and cheap to copy. Calls throw as a
/// Group's do, and read through the whole dead-letter stream.
class SHMQ_API DeadLetters {
 public:
  /// `stream` is the workers' WorkerOptions::dead_letter_stream, which need not exist.
  explicit DeadLetters(Group group, std::optional<std::string> stream = {});

  /// Oldest first. The range concerns the IDs of the letters themselves.
  [[nodiscard]] Batch list(const Range& range = {}) const;

  /// Hands all the letters, or those of these entries, back to the group's workers, and returns how
  /// many. No other group or reader sees them. Each is handed back exactly once, even if this call
  /// is killed and repeated. A handler gets the entry's own ID and fields, as a first delivery.
  std::size_t retry() const;
  std::size_t retry(std::span<const Id> ids) const;

  /// Removes all the letters, or those of these entries, and returns how many.
  std::size_t drop() const;
  std::size_t drop(std::span<const Id> ids) const;

 private:
  std::shared_ptr<const detail::GroupState> group_;
  std::string stream_;
};

}  // namespace shmq
