// Copies a stream to or from Redis or Valkey, continuously. docs/other-hosts.md has the guarantees.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include <shmq/store.hpp>

#include "bridge/server.hpp"

namespace shmq::bridge {

struct Job {
  std::string stream;
  Server server;
  /// The remote stream.
  std::string key;
  /// Reports entries that are lost and goes on, instead of stopping.
  bool allow_gaps = false;
  /// For push: the group that holds unsent entries. By default it is named after the destination.
  std::optional<std::string> group{};
  /// For push: lets the server assign the IDs, and marks each entry with this name and its own ID.
  std::optional<std::string> origin{};
  /// Takes a line for the operator, a few times a minute at most.
  std::function<void(const std::string&)> notify;
};

// Each blocks until a stop is requested, and waits out a server that is away. Whatever needs a
// person's decision, such as a conflict, a gap or a wrong password, throws std::runtime_error.

void push(const Store& store, const Job& job, const std::stop_token& stop);
void pull(const Store& store, const Job& job, const std::stop_token& stop);

}  // namespace shmq::bridge
