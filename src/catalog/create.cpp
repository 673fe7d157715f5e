#include "catalog/create.hpp"

#include <algorithm>

#include "catalog/settings.hpp"
#include "format/checksum.hpp"
#include "format/slot.hpp"
#include "os/allocation.hpp"
#include "os/disk.hpp"
#include "peers/syncing.hpp"

namespace shmq::catalog {
namespace {

using format::first_file_bytes;
using format::StreamFront;

// Nobody else can see the file yet, so every store is relaxed.
void initialise(StreamFront& front, const os::Directory& directory, const StreamOptions& options) {
  constexpr SegmentRef first{1, 0};
  format::StreamHeader& header = front.header;
  header.tail.store(first.encode(), relaxed);
  const std::uint64_t capacity =
      options.capacity ? format::setting_chosen | *options.capacity : default_capacity(directory);
  header.capacity.store(capacity, relaxed);
  if (options.policy) header.policy.store(chosen_policy(*options.policy), relaxed);
  header.slot_limit.store(format::first_slots, relaxed);
  header.hazard_limit.store(format::first_hazards, relaxed);
  header.extents_end.store(first_file_bytes, relaxed);
  header.file_size.store(first_file_bytes, relaxed);
  front.for_entries.limit.store(format::first_waiters, relaxed);
  front.for_room.limit.store(format::first_waiters, relaxed);

  format::Slot& slot = front.slots[first.slot];
  slot.word.low.store(format::slot_word(format::SlotState::live, first.sequence), relaxed);
  slot.extent.store(format::encode_extent({sizeof(StreamFront), format::min_segment_bytes}),
                    relaxed);
  slot.allocated.store(format::min_segment_bytes, relaxed);
  reinterpret_cast<format::SegmentHeader*>(&front + 1)
      ->taken.store(format::Progress{0, format::first_link}.encode(), relaxed);
}

void create_from_free_space(peers::Peer& peer, FileKind kind, std::string_view name,
                            const StreamOptions& options, const Prepare& prepare) {
  const os::Directory& directory = peer.directory();
  const std::string file_name = format::log_file_name(kind, name);
  peers::PendingFile pending = peer.pending_file();
  const os::File file = directory.create(pending.name(), peer.access());
  static_assert(format::first_slots * sizeof(format::SlotTables) <= page_bytes &&
                format::first_hazards * sizeof(format::HazardSlot) <= page_bytes &&
                format::min_segment_bytes == page_bytes);
  for (const std::uint64_t offset :
       {offsetof(StreamFront, header), offsetof(StreamFront, slots),
        offsetof(StreamFront, delivery_tables), offsetof(StreamFront, hazards),
        offsetof(StreamFront, for_entries), offsetof(StreamFront, for_room), sizeof(StreamFront)}) {
    os::preallocate(file, offset, page_bytes);
  }

  const os::Mapping mapping(file, 0, first_file_bytes);
  auto& front = *reinterpret_cast<StreamFront*>(mapping.data());
  front.header.identity = format::make_identity(kind, peer.store_id());
  front.header.name_sizes[0].store(static_cast<std::uint32_t>(name.size()), relaxed);
  std::ranges::copy(name, front.header.name);
  initialise(front, directory, options);
  const bool durable = peer.is_durable() && format::is_key(kind);
  if (durable) {
    front.header.durability.session.store(peer.session(), relaxed);
    reinterpret_cast<format::SegmentHeader*>(&front + 1)->checksum =
        format::segment_checksum(front.header.identity.file, 1, 0, Id::min());
  }
  if (prepare) {
    Log log(peer, log::no_retention, file, pending.name());
    prepare(log);
    // A log's first sync covers its name too, and this one has yet to get its name.
    front.header.durability.anchored.store(0, relaxed);
  }
  if (durable) os::sync(file);
  pending.publish(file_name);
  if (durable && peers::sync_policy(peer).mode == SyncPolicy::Mode::always) os::sync(directory);
}

}  // namespace

std::uint64_t default_capacity(const os::Directory& directory) {
  return std::clamp(directory.usable_bytes() / 4, limits::min_capacity, std::uint64_t{256} << 20);
}

void create_log(peers::Peer& peer, FileKind kind, std::string_view name,
                const StreamOptions& options, const Prepare& prepare) {
  peer.with_space([&] { create_from_free_space(peer, kind, name, options, prepare); });
}

}  // namespace shmq::catalog
