// The names of the streams that serve another stream, and the fields and groups by which they do.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <shmq/options.hpp>

namespace shmq::format {

/// A scheduled entry waits in the first tier whose `longest_ms` covers its delay. Memory is reused
/// a segment at a time, so an entry that waits for a week must not lie among those that wait a
/// second.
struct ScheduleTier {
  std::string_view suffix;
  std::uint64_t longest_ms;
};
inline constexpr std::array<ScheduleTier, 3> schedule_tiers{
    {{":scheduled", 120'000}, {":scheduled:hours", 7'200'000}, {":scheduled:days", UINT64_MAX}}};

/// False if the longest companion's name would be too long.
constexpr bool can_have_schedule(std::string_view stream) noexcept {
  return stream.size() + schedule_tiers[1].suffix.size() <= limits::stream_name_bytes;
}

inline std::string schedule_name(std::string_view stream, std::size_t tier) {
  return std::string(stream).append(schedule_tiers.at(tier).suffix);
}

/// A stream with such a name is a schedule only if it has this group.
inline constexpr std::string_view schedule_group = "shmq.schedule";
/// The first field of a scheduled entry has its time in milliseconds. The second form says that the
/// entry is raw.
inline constexpr std::string_view due_field = "scheduled.at";
inline constexpr std::string_view raw_due_field = "scheduled.raw.at";

inline std::string dead_letter_name(std::string_view stream, std::string_view group) {
  return std::string(stream).append(":").append(group).append(":dead");
}

/// Dead letters that have been handed back wait here for the workers of the group.
inline std::string retry_name(std::string_view stream, std::string_view group) {
  return std::string(stream).append(":").append(group).append(":retry");
}
inline constexpr std::string_view retry_group = "shmq.retry";
/// The first field of such an entry: the ID that it had at first.
inline constexpr std::string_view retry_id_field = "retry.id";

}  // namespace shmq::format
