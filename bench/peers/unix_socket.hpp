// A Unix stream socket. It only sleeps.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "core/transport.hpp"

namespace bench {

class UnixSocket {
 public:
  static constexpr bool has_ring = false;

  explicit UnixSocket(const Setup& setup) {
    // The kernel cuts this down to net.core.wmem_max.
    const auto bytes = static_cast<int>(setup.ring_bytes);
    checked(setsockopt(ends_.first(), SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes), "setsockopt");
  }

  class Sender {
   public:
    Sender(UnixSocket& channel, const Setup& /*setup*/) : socket_(channel.ends_.first()) {}

    void send(Words payloads) const {
      for (auto rest = std::as_bytes(payloads); !rest.empty();) {
        const long sent = checked(::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL), "send");
        rest = rest.subspan(static_cast<std::size_t>(sent));
      }
    }

   private:
    int socket_;
  };

  class Receiver {
   public:
    Receiver(UnixSocket& channel, const Setup& setup)
        : socket_(channel.ends_.second()),
          size_(setup.payload_bytes),
          buffer_(std::max(size_, 64 * kib)) {}

    template <class Visitor>
    void receive(const Visitor& visit) {
      std::size_t filled = 0;
      while (filled == 0 || filled % size_ != 0) {
        const std::size_t wanted = filled == 0 ? buffer_.size() : size_ - filled % size_;
        const long got = checked(recv(socket_, &buffer_[filled], wanted, 0), "recv");
        if (got == 0) throw std::runtime_error("the socket was closed");
        filled += static_cast<std::size_t>(got);
      }
      for (std::size_t at = 0; at < filled; at += size_) visit(as_words(&buffer_[at], size_));
    }

   private:
    int socket_;
    std::size_t size_;
    std::vector<std::byte> buffer_;
  };

 private:
  SocketPair ends_{SOCK_STREAM};
};

}  // namespace bench
