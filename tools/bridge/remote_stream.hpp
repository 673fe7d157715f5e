// What a server says about a stream and its entries.
#pragma once

#include <cstdint>
#include <optional>

#include <shmq/entry.hpp>

#include "bridge/connection.hpp"

namespace shmq::bridge {

/// From XINFO STREAM. A key that is absent counts as a stream that never had an entry.
struct RemoteStream {
  Id last_id;
  std::optional<Id> first_id;  ///< Of the oldest entry that it has.
  Id max_deleted_id;
  std::uint64_t entries_added = 0;
  std::uint64_t length = 0;

  static RemoteStream from(const redisReply& info);

  /// How many were trimmed or deleted.
  [[nodiscard]] std::uint64_t gone() const noexcept { return entries_added - length; }
  [[nodiscard]] bool starts_after(Id id) const noexcept { return !first_id || *first_id > id; }
  /// Whether an entry that is not there may once have been.
  [[nodiscard]] bool may_have_dropped(Id id) const noexcept {
    return gone() > 0 && (starts_after(id) || id <= max_deleted_id);
  }
};

Id parse_id(std::string_view written);

// `entry` is an item of XRANGE's answer.
inline Id id_of(const redisReply& entry) { return parse_id(text(item(entry, 0))); }
bool has_fields_of(const redisReply& entry, const Entry& local);

}  // namespace shmq::bridge
