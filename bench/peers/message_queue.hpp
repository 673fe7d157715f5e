// Boost.Interprocess's message_queue, one message at a time.
#pragma once

#include <unistd.h>

#include <string>
#include <vector>

#include <boost/interprocess/ipc/message_queue.hpp>

#include "core/transport.hpp"

namespace bench {

class MessageQueue {
  using Queue = boost::interprocess::message_queue;

 public:
  static constexpr bool has_ring = true;

  explicit MessageQueue(const Setup& setup)
      : queue_(boost::interprocess::create_only, name().c_str(), setup.slots(),
               setup.payload_bytes) {
    Queue::remove(name().c_str());  // The children inherit the mapping.
  }

  class Sender {
   public:
    Sender(MessageQueue& channel, const Setup& setup)
        : queue_(&channel.queue_), wait_(setup.wait) {}

    void send(Words payload) {
      if (wait_ == Wait::sleep) return queue_->send(payload.data(), payload.size_bytes(), 0);
      while (!queue_->try_send(payload.data(), payload.size_bytes(), 0)) relax();
    }

   private:
    Queue* queue_;
    Wait wait_;
  };

  class Receiver {
   public:
    Receiver(MessageQueue& channel, const Setup& setup)
        : queue_(&channel.queue_), pace_(setup), wait_(setup.wait), buffer_(setup.words()) {}

    template <class Visitor>
    void receive(const Visitor& visit) {
      const std::size_t room = Words(buffer_).size_bytes();
      std::size_t size = 0;
      unsigned priority = 0;
      if (wait_ == Wait::sleep) {
        queue_->receive(buffer_.data(), room, size, priority);
      } else {
        pace_.take_one([&] { return queue_->try_receive(buffer_.data(), room, size, priority); });
      }
      visit(as_words(buffer_.data(), size));
    }

   private:
    Queue* queue_;
    ReaderPace pace_;
    Wait wait_;
    std::vector<Word> buffer_;
  };

 private:
  static std::string name() { return "shmq-bench-queue-" + std::to_string(getpid()); }

  Queue queue_;
};

}  // namespace bench
