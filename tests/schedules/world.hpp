// What the actors of one run share: the history, the IDs given out, and a watch on the segments.
//
// No call reports a recycling, so the watch reads the table of slots after every write. Each
// retirement enters the history at its exact moment, where the policy has to allow it.
#pragma once

#include <cstring>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "format/segment.hpp"
#include "format/stream_file.hpp"
#include "format/tokens.hpp"
#include "schedules/history.hpp"

namespace shmq::test {

/// Four segments, which hold twelve entries of the usual size.
inline constexpr std::uint64_t scenario_capacity = limits::min_capacity;
inline constexpr std::size_t usual_bytes = 1200;
inline constexpr const char* scenario_stream = "s";

/// A broken promise that needs no search to see.
class Violation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class World {
 public:
  struct Span {
    Position from = 0;
    Position to = 0;

    friend bool operator==(const Span&, const Span&) = default;
  };

  /// `front` is the stream's file, mapped with its segments.
  explicit World(const format::StreamFront& front) : front_(front) {}

  void note_id(Key key, Id id) {
    const Id known = ids.try_emplace(key, id).first->second;
    if (known != id) throw Violation("entry " + std::to_string(key) + " has two IDs");
  }

  /// The live segments below the tail.
  [[nodiscard]] std::vector<Span> sealed_segments() const {
    const auto tail = format::SegmentRef::decode(peek(front_.header.tail)).sequence;
    std::vector<Span> spans;
    for (const auto& [sequence, slot] : live_) {
      if (sequence < tail) spans.push_back(span_of(*slot));
    }
    return spans;
  }

  void watch_segments() {
    for (auto live = live_.begin(); live != live_.end();) {
      const auto [sequence, slot] = *live;
      if (peek(slot->word.low) == format::slot_word(format::SlotState::live, sequence)) {
        ++live;
        continue;
      }
      note_ids_in(*slot);
      record_recycling(span_of(*slot));
      live = live_.erase(live);
    }
    std::uint64_t bytes = 0;
    for (const format::Slot& slot : std::span(front_.slots, peek(front_.header.slot_limit))) {
      const std::uint64_t word = peek(slot.word.low);
      if (format::slot_state(word) != format::SlotState::live) continue;
      live_.try_emplace(format::SlotSequenceBits::get(word), &slot);
      bytes += peek(slot.allocated);
    }
    if (bytes > scenario_capacity) throw Violation("the stream has outgrown its capacity");
    ++writes;
    if (bytes + format::min_segment_bytes > scenario_capacity) last_at_capacity = writes;
  }

  /// For the end of a run: see note_ids_in().
  void note_remaining_ids() {
    for (const auto& [sequence, slot] : live_) note_ids_in(*slot);
  }

  History history;
  std::map<Key, Id> ids;
  Key next_key = 0;
  std::uint64_t recycled = 0;             ///< Entries, so far.
  std::uint64_t writes = 0;               ///< To shared memory, so far.
  std::uint64_t last_at_capacity = 0;     ///< The last write after which no further segment fitted.
  std::uint64_t version_bumps_begun = 0;  ///< Calls that give entries a new reason to stay.
  std::uint64_t version_bumps_ended = 0;

 private:
  // Unlike Shared::load(), not an occasion to switch.
  template <class T>
  static T peek(const format::Shared<T>& word) {
    return word.atomic().load();
  }

  static Span span_of(const format::Slot& slot) {
    const auto first = static_cast<Position>(peek(slot.first));
    return {first, first + peek(slot.count)};
  }

  // A pending list can name an entry whose ID no other call ever returns, so the segments are read.
  void note_ids_in(const format::Slot& slot) {
    const std::byte* const segment =
        reinterpret_cast<const std::byte*>(&front_) +
        format::ExtentPage::get(peek(slot.extent)) * format::page_bytes;
    const auto header_at = [segment](std::uint64_t offset) {
      return reinterpret_cast<const format::RecordHeader*>(segment + offset);
    };
    for (format::Link link = peek(header_at(format::first_link)->neighbours_link);
         format::is_record(link);) {
      const format::RecordHeader* const record = header_at(link);
      Id id = record->id;
      if ((record->size & format::record_follows) != 0) {
        id = header_at(id.ms)->id;
        id.seq += record->index;
      }
      std::uint64_t key = 0;
      const std::size_t intent =
          (record->size & format::record_has_token) != 0 ? sizeof(format::TokenIntent) : 0;
      std::memcpy(&key, reinterpret_cast<const std::byte*>(record + 1) + intent, sizeof key);
      note_id(static_cast<Key>(key), id);
      link = peek(header_at(link + format::record_bytes(format::RecordSize::get32(record->size)))
                      ->neighbours_link);
    }
  }

  void record_recycling(Span span) {
    recycled += span.to - span.from;
    Call& call = history.begin("the entries at " + std::to_string(span.from) + " up to " +
                               std::to_string(span.to) + " are recycled");
    history.end(call, {{does([span](Model& model) {
                  if (!model.may_recycle(span.from, span.to)) return false;
                  for (Position at = span.from; at < span.to; ++at) model.items[at].recycled = true;
                  return true;
                })}});
  }

  const format::StreamFront& front_;
  std::map<format::Sequence, const format::Slot*> live_;
};

}  // namespace shmq::test
