// The names of the streams that serve another stream, and the fields and groups by which they do.
//
// The companions for scheduled entries and retried letters are named after a random tag in their
// stream's header, and not after its name. So they follow a rename without being touched, and no
// later stream of that name can find them. A dead-letter stream is the user's own, and has a name.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "format/shared.hpp"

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

/// The word StreamHeader::companions. Its tag is set once, and its kinds are only ever added to.
struct Companions {
  /// A bit for each kind of companion that may exist: the tiers, and then the retried letters.
  using KindBits = Bits<0, 4>;
  using TagBits = Bits<4, 60>;
  /// A load changes this part of the tag, since its store may still have the stream that was saved.
  using CopyBits = Bits<4, 28>;
  /// The rest of the tag, by which a ticket knows its stream.
  using LineageBits = Bits<32, 32>;

  static constexpr std::size_t retries = schedule_tiers.size();  ///< A kind, as each tier is.

  std::uint64_t word = 0;

  [[nodiscard]] constexpr bool may_have(std::size_t kind) const noexcept {
    return (word >> kind & 1) != 0;
  }
  /// For StreamHeader::next_due after a load or a reboot: at once, if there may be a schedule.
  [[nodiscard]] constexpr std::uint64_t first_due_hint() const noexcept {
    return word % (1U << schedule_tiers.size()) != 0 ? 1 : 0;
  }
  [[nodiscard]] constexpr std::uint64_t tag() const noexcept { return TagBits::get(word); }

  /// What the names of all the companions begin with.
  [[nodiscard]] std::string prefix() const;
  [[nodiscard]] std::string schedule_name(std::size_t tier) const {
    return prefix().append(schedule_tiers.at(tier).suffix);
  }
  /// Dead letters that have been handed back wait here for the workers of the group.
  [[nodiscard]] std::string retry_name(std::string_view group) const {
    return prefix().append(":retry:").append(group);
  }

  /// The tag in a companion's name, with no kinds. Empty for any other name.
  static std::optional<Companions> named_in(std::string_view name) noexcept;
};

inline constexpr std::string_view schedule_group = "shmq.schedule";
/// The first field of a scheduled entry has its time in milliseconds. The second form says that the
/// entry is raw.
inline constexpr std::string_view due_field = "scheduled.at";
inline constexpr std::string_view raw_due_field = "scheduled.raw.at";

inline std::string dead_letter_name(std::string_view stream, std::string_view group) {
  return std::string(stream).append(":").append(group).append(":dead");
}

inline constexpr std::string_view retry_group = "shmq.retry";
/// The first field of a retried letter: the ID that it had at first.
inline constexpr std::string_view retry_id_field = "retry.id";

}  // namespace shmq::format
