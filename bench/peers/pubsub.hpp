// shmq's pub/sub through its ordinary public API. Nothing holds a publisher back, so this is
// lossless only for the patterns in which one message is under way at a time.
#pragma once

#include <string_view>

#include <shmq/shmq.hpp>

#include "core/transport.hpp"

namespace bench {

class PubSub {
  // With six bytes, a payload of under 128 lands on a word boundary.
  static constexpr std::string_view channel = "trials";

 public:
  static constexpr bool has_ring = false;

  explicit PubSub(const Setup& setup) {
    if (setup.pattern == Pattern::stream || setup.payload_bytes >= 128) {
      throw std::logic_error("pub/sub is measured only with small messages, one at a time");
    }
  }

  class Sender {
   public:
    Sender(PubSub& pubsub, const Setup& /*setup*/) : store_(pubsub.attach()) {
      while (store_.subscriber_count(channel) == 0) {
      }
    }

    void send(Words payload) {
      const std::string_view bytes(reinterpret_cast<const char*>(payload.data()),
                                   payload.size_bytes());
      if (store_.publish(channel, bytes) != 1) throw std::runtime_error("nobody got a message");
    }

   private:
    shmq::Store store_;
  };

  class Receiver {
   public:
    Receiver(PubSub& pubsub, const Setup& setup)
        : subscriber_(pubsub.attach().subscriber()),
          options_{.count = read_count,
                   .block = shmq::forever,
                   .spin = setup.wait == Wait::poll ? shmq::forever : Duration::zero()} {
      subscriber_.subscribe(channel);
    }

    template <class Visitor>
    void receive(const Visitor& visit) {
      const shmq::Publications messages = subscriber_.receive(options_);
      if (messages.missed() != 0) throw std::runtime_error("the subscriber was overrun");
      for (const shmq::Publication message : messages) {
        visit(as_words(message.payload.data(), message.payload.size()));
      }
    }

   private:
    shmq::Subscriber subscriber_;
    shmq::ReadOptions options_;
  };

 private:
  [[nodiscard]] shmq::Store attach() const { return shmq::Store::open(scratch_ / "store"); }

  Scratch scratch_;
};

}  // namespace bench
