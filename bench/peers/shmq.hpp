// shmq through its ordinary public API, with a plain reader or a group that acknowledges.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include <shmq/shmq.hpp>

#include "core/transport.hpp"

namespace bench {

/// The one stream of the store in `scratch`.
inline shmq::Stream open_stream(const Scratch& scratch, const shmq::StreamOptions& options = {}) {
  return shmq::Store::open(scratch / "store").stream("bench", options);
}

inline shmq::Message message_of(Words payload) {
  return shmq::Message::raw(std::as_bytes(payload));
}

/// One message for each `words` of `payloads`, in place of those that `messages` held.
inline void split(Words payloads, std::size_t words, std::vector<shmq::Message>& messages) {
  messages.clear();
  for (; !payloads.empty(); payloads = payloads.subspan(words)) {
    messages.push_back(message_of(payloads.first(words)));
  }
}

inline Words words_of(const shmq::Entry& entry) {
  const std::span<const std::byte> payload = entry.payload();
  return as_words(payload.data(), payload.size());
}

enum class Reading : std::uint8_t { plain, group };
enum class Writing : std::uint8_t { producer, stream };

/// A group holds back the writer by itself. A plain reader cannot, so its stream drops the oldest
/// entries, and the reader publishes a count that keeps the writer within half a ring of it. That
/// cost is part of shmq's figure, and an overrun fails the run.
template <Reading reading, Writing writing = Writing::producer>
class Shmq {
  static constexpr bool plain = reading == Reading::plain;

  struct alignas(line_pair) Progress {
    std::atomic<std::uint64_t> read{0};
  };

 public:
  static constexpr bool has_ring = true;

  explicit Shmq(const Setup& setup) {
    const shmq::Policy policy = plain ? shmq::Policy::drop_oldest : shmq::Policy::recycle_consumed;
    const shmq::Stream stream = open_stream(scratch_, {setup.ring_bytes, policy});
    if (!plain) stream.group("bench");
    if (setup.ring != Ring::untouched) stream.prefault();
  }

  class Sender {
   public:
    Sender(Shmq& channel, const Setup& setup)
        : writer_(writer_of(channel.attach(setup))),
          progress_(channel.progress_.get()),
          words_(setup.words()),
          window_(std::max(setup.ring_bytes / 2 / (setup.payload_bytes + 64), setup.batch)) {
      messages_.reserve(setup.batch);
    }

    void send(Words payloads) {
      if (payloads.size() == words_) {
        await_room(1);
        writer_.add(message_of(payloads), options_);
      } else {
        split(payloads, words_, messages_);
        await_room(messages_.size());
        writer_.add_batch(messages_, options_);
      }
    }

    template <class Filler>
    void send_in_place(const Filler& fill_in) {
      await_room(1);
      shmq::Reservation reservation = writer_.reserve(words_ * sizeof(Word), options_);
      fill_in(as_writable_words(reservation.bytes().data(), reservation.bytes().size()));
      reservation.commit(options_);
    }

   private:
    using Writer = std::conditional_t<writing == Writing::producer, shmq::Producer, shmq::Stream>;

    static Writer writer_of(const shmq::Stream& stream) {
      if constexpr (writing == Writing::producer) {
        return stream.producer();
      } else {
        return stream;
      }
    }

    void await_room(std::size_t count) {
      if (!plain) return;
      sent_ += count;
      while (sent_ > limit_) limit_ = progress_->read.load(std::memory_order_acquire) + window_;
    }

    Writer writer_;
    shmq::AddOptions options_{.block = shmq::forever};
    std::vector<shmq::Message> messages_;
    const Progress* progress_;
    std::size_t words_;
    std::uint64_t window_;
    std::uint64_t sent_ = 0;
    std::uint64_t limit_ = 0;
  };

  class Receiver {
   public:
    Receiver(Shmq& channel, const Setup& setup)
        : source_(source_of(channel.attach(setup))),
          options_{.count = read_count,
                   .block = shmq::forever,
                   .spin = setup.wait == Wait::poll ? shmq::forever : Duration::zero()},
          progress_(channel.progress_.get()) {}

    template <class Visitor>
    void receive(const Visitor& visit) {
      const shmq::Batch batch = source_.read(options_);
      if (batch.missed() != 0) throw std::runtime_error("the reader was overrun");
      for (const shmq::Entry& entry : batch) visit(words_of(entry));
      if constexpr (plain) {
        read_ += batch.size();
        progress_->read.store(read_, std::memory_order_release);
      } else if (source_.ack(batch) != batch.size()) {
        throw std::runtime_error("a delivered entry was not pending");
      }
    }

   private:
    using Source = std::conditional_t<plain, shmq::Reader, shmq::Consumer>;

    static Source source_of(const shmq::Stream& stream) {
      if constexpr (plain) {
        return stream.reader();
      } else {
        return stream.group("bench").consumer("bench");
      }
    }

    Source source_;
    shmq::ReadOptions options_;
    Progress* progress_;
    std::uint64_t read_ = 0;
  };

 private:
  [[nodiscard]] shmq::Stream attach(const Setup& setup) const {
    shmq::Stream stream = open_stream(scratch_);
    if (setup.ring != Ring::untouched) stream.prefault();
    return stream;
  }

  Scratch scratch_;
  std::shared_ptr<Progress> progress_ = share<Progress>();
};

}  // namespace bench
