#include "peers/peers.hpp"

#include "core/floor.hpp"
#include "core/pair_trial.hpp"
#include "peers/list.hpp"
#include "peers/lockfree.hpp"
#include "peers/message_queue.hpp"
#include "peers/pubsub.hpp"
#include "peers/shmq.hpp"
#include "peers/unix_socket.hpp"

namespace bench {
namespace {

/// Boost.Lockfree fixes the element's size at compile time.
template <template <std::size_t> class Queue>
Trial sized_trial(const Setup& setup) {
  if (setup.payload_bytes == small_bytes) return pair_trial<Queue<small_bytes>>(setup);
  if (setup.payload_bytes == 4 * kib) return pair_trial<Queue<4 * kib>>(setup);
  throw std::logic_error("no queue was compiled for this payload size");
}

}  // namespace

Trial not_installed(const Setup& /*setup*/) {
  throw Unavailable("its library was not found when the build was configured");
}

namespace peers {
constexpr Peer floor{"floor", pair_trial<Floor>};
constexpr Peer shmq_plain{"shmq", pair_trial<Shmq<Reading::plain>>};
constexpr Peer shmq_group{"shmq_group", pair_trial<Shmq<Reading::group>>};
constexpr Peer shmq_stream_add{"shmq_stream_add",
                               pair_trial<Shmq<Reading::group, Writing::stream>>};
constexpr Peer shmq_pubsub{"shmq_pubsub", pair_trial<PubSub>};
constexpr Peer shmq_list{"shmq_list", pair_trial<ListQueue<1>>};
constexpr Peer shmq_list_batch{"shmq_list_batch", pair_trial<ListQueue<read_count>>};
constexpr Peer spsc_queue{"spsc_queue", sized_trial<SpscQueue>};
constexpr Peer lockfree_queue{"lockfree_queue", sized_trial<LockfreeQueue>};
constexpr Peer message_queue{"message_queue", pair_trial<MessageQueue>};
constexpr Peer unix_socket{"unix_socket", pair_trial<UnixSocket>};
}  // namespace peers

}  // namespace bench
