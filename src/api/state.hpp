// What the public handles point to.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "group/view.hpp"
#include "keys/space.hpp"
#include "log/log.hpp"
#include "os/cache.hpp"
#include "peers/peer.hpp"
#include "pubsub/broker.hpp"

namespace shmq::detail {

struct StreamState;

struct OpenLogs {
  std::map<std::string, std::weak_ptr<StreamState>, std::less<>> by_name;
  std::size_t prune_at = 0;
};

struct StoreState {
  StoreState(std::filesystem::path path, const os::Access& access)
      : peer(std::move(path), access) {}

  peers::Peer peer;
  pubsub::Broker broker{peer};
  keys::Space space{peer, broker};
  /// So that handles to one stream share one mapping.
  os::Cache<OpenLogs> open_logs;
};

/// An open log: a stream, a list or an inbox.
struct StreamState {
  std::shared_ptr<StoreState> store;
  std::unique_ptr<log::Log> log;
};

struct GroupState {
  std::shared_ptr<StreamState> stream;
  group::View view;
  std::string name;
};

}  // namespace shmq::detail
