// Many clients of one Redis-like server, on one thread. It only counts replies, and so leaves more
// of the machine to the server than redis-benchmark does.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.hpp"
#include "core/system.hpp"

namespace bench {

/// A connection that speaks RESP2.
class RespClient {
 public:
  /// Throws std::system_error if nothing listens on that Unix socket.
  explicit RespClient(const std::string& socket);

  void send(std::string_view bytes) const;
  /// Reads once, and returns how many replies that has completed. Throws for an error or a null.
  std::size_t skim();
  /// Sends these commands and waits for this many replies.
  void run(std::string_view bytes, std::size_t replies);

  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }

  /// The last integer in any reply.
  long last_integer = 0;
  /// If set, the strings that look like entries' IDs are added to it.
  std::vector<std::string>* ids = nullptr;

 private:
  std::size_t take_value(std::string_view bytes);

  shmq::common::Descriptor socket_;
  std::string unfinished_;         // The start of a line or of a short string.
  std::size_t values_left_ = 0;    // In the reply under way.
  std::size_t bytes_to_skip_ = 0;  // Of a long string.
};

/// Connections that take turns together, such as a publisher and its subscribers.
struct Party {
  std::deque<RespClient> clients;
  /// Sends the next requests, and returns how many replies they cause among all the clients. It is
  /// called again once those have come. Zero if there is no more to do.
  std::function<std::size_t()> play;
};

/// Returns once every party has finished.
void play_all(std::deque<Party>& parties);

}  // namespace bench
