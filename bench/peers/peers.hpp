// The systems under test, by name.
#pragma once

#include <string_view>

#include "core/transport.hpp"
#include "core/trial.hpp"

namespace bench {

struct Peer {
  std::string_view name;
  /// Throws Unavailable if the system is not installed.
  Trial (*trial)(const Setup&);
};

namespace peers {
extern const Peer floor;
extern const Peer shmq_plain;
extern const Peer shmq_group;
extern const Peer shmq_stream_add;
extern const Peer shmq_pubsub;
extern const Peer shmq_list;
extern const Peer shmq_list_batch;
extern const Peer spsc_queue;
extern const Peer lockfree_queue;
extern const Peer message_queue;
extern const Peer unix_socket;
extern const Peer iceoryx;
extern const Peer redis;
extern const Peer aeron_shared;
extern const Peer aeron_exclusive;
}  // namespace peers

/// Stands in for the trial of a peer that this build lacks.
Trial not_installed(const Setup& setup);

}  // namespace bench
