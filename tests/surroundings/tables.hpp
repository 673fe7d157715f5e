// A look at a store's tables from outside, for what the API does not show. Nobody may be writing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <set>

#include "format/stream_file.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace shmq::test {

/// The peers, living or dead, that have a pin or an acquired slot in the stream.
inline std::set<format::PeerId> peers_holding_memory(const std::filesystem::path& file) {
  using namespace format;
  std::set<PeerId> found;
  const auto hazard_count = read_word<std::uint32_t>(file, offsetof(StreamHeader, hazard_limit));
  for (std::uint32_t hazard = 0; hazard < hazard_count; ++hazard) {
    found.insert(
        read_word<PeerId>(file, offsetof(StreamFront, hazards) + hazard * sizeof(HazardSlot)));
  }
  const auto slots = read_word<std::uint32_t>(file, offsetof(StreamHeader, slot_limit));
  for (std::uint32_t slot = 0; slot < slots; ++slot) {
    const auto word = read_word<Pair>(file, offsetof(StreamFront, slots) + slot * sizeof(Slot));
    if (slot_state(word.low) == SlotState::acquired) found.insert(word.high);
  }
  found.erase(0);
  return found;
}

/// A small stream that is lapped at will, and in which processes hold memory.
class RingTest : public StoreTest {
 protected:
  static constexpr std::uint64_t capacity = 256 * kib;

  /// A pin on the newest entry, and a slot acquired for a reservation.
  struct Holding {
    explicit Holding(const Stream& stream, std::uint64_t own_key) : key(own_key) {
      const Id id = add_keyed(stream, key);
      batch = stream.range({id, id});
      const std::string payload = make_payload(key, capacity / 8);
      frame = stream.reserve(payload.size());
      std::ranges::copy(std::as_bytes(std::span(payload)), frame.bytes().begin());
    }

    void expect_intact_and_commit(const Stream& stream) {
      EXPECT_EQ(keys(batch), run_of(key, 1));
      const Id id = frame.commit();
      EXPECT_EQ(keys(stream.range({id, id})), run_of(key, 1));
    }

    std::uint64_t key;
    Batch batch;
    Reservation frame;
  };

  static void lap(const Stream& stream) {
    for (std::uint64_t bytes = 0; bytes < 4 * capacity; bytes += 500) add_keyed(stream, 0, 500);
  }

  Stream ring = store.stream("ring", {.capacity = capacity, .policy = Policy::drop_oldest});
  std::filesystem::path ring_file = path / "ring.stream";
};

}  // namespace shmq::test
