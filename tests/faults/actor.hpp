// A child process's side of a trial: its handles, and the journal in which it says what it did.
#pragma once

#include <array>
#include <cstring>

#include "faults/campaign.hpp"

namespace shmq::test {

/// The size of most entries. Sixteen fill a segment, and four segments the ring.
inline constexpr std::size_t usual_bytes = 200;
inline constexpr std::size_t entries_per_segment = 16;

/// In shared memory, and read once its writer has ended.
struct Journal {
  template <class T>
  struct List {
    void add(const T& item) {
      items.at(size) = item;
      std::atomic_signal_fence(std::memory_order_seq_cst);  // A kill leaves no half-written item.
      ++size;
    }
    [[nodiscard]] const T* begin() const { return items.data(); }
    [[nodiscard]] const T* end() const { return items.data() + size; }

    std::size_t size;
    std::array<T, 32> items;
  };
  /// Entries to add in one call.
  struct Offer {
    std::uint64_t first_key;
    std::size_t count;
    Id last_id{};
    bool has_returned = false;  ///< Until then, `last_id` may be half written.
  };
  struct Receipt {
    Id id;
    std::uint64_t key;
    std::uint32_t deliveries;
  };

  List<Offer> offers;
  List<Receipt> receipts;
  List<Id> acknowledged;
  std::uint64_t answer;  ///< For whatever else a scenario wants to know.
};

class Actor {
 public:
  /// Attaches afresh. Its consumer is called `name`, and its keys count up from `first_key`.
  Actor(const std::filesystem::path& store_path, std::string_view name, std::uint64_t first_key,
        Journal& own_journal)
      : store(Store::open(store_path.native())),
        stream(store.stream("main")),
        group(stream.find_group("main").value()),
        consumer(group.consumer(name)),
        reader(stream.reader()),
        journal(own_journal),
        next_key_(first_key) {
    stage(1);
  }

  /// Makes the next entries to add, so that an operation need not. One is staged from the start.
  void stage(std::size_t count, std::size_t size = usual_bytes) {
    // At a fixed address, because memcpy's path depends on it.
    static std::array<char, 8 * kib> bytes;
    require(count * size <= bytes.size(), "too much is staged");
    journal.offers.add({next_key_, count});
    staged_.clear();
    for (std::size_t at = 0; at < count * size; at += size) {
      make_payload(next_key_++, size).copy(&bytes[at], size);
      staged_.push_back(Message::raw(std::string_view(&bytes[at], size)));
    }
  }

  // add() and commit() add what is staged, and record the ID in the journal.
  void add(const AddOptions& options = {}) {
    added(staged_.size() == 1 ? stream.add(staged_[0], options)
                              : stream.add_batch(staged_, options));
  }
  void produce() {
    added(staged_.size() == 1 ? producer->add(staged_[0]) : producer->add_batch(staged_));
  }
  void reserve(const ReserveOptions& options = {}) {
    const std::span<const std::byte> payload = staged_.front().payload();
    reservation = stream.reserve(payload.size(), options);
    std::memcpy(reservation.bytes().data(), payload.data(), payload.size());
  }
  void commit() { added(reservation.commit()); }

  void ack(Id id) {
    if (consumer.ack(id)) journal.acknowledged.add(id);
  }

  /// Checks the views in `batch`, and notes them.
  void report() {
    for (const Entry& entry : batch) {
      const auto key = key_of(entry.payload());
      require(key.has_value(), "the view of ", entry.id(), " is damaged");
      journal.receipts.add({entry.id(), *key, entry.deliveries()});
    }
  }

  Store store;
  Stream stream;
  Group group;
  Consumer consumer;
  Reader reader;
  Journal& journal;

  // Places for an operation's results. The batch is reported when the actor has finished.
  Batch batch;
  Reservation reservation;
  std::optional<Producer> producer;
  std::optional<Store> other_store;
  std::optional<Stream> other_stream;

 private:
  void added(Id id) {
    Journal::Offer& offer = journal.offers.items[journal.offers.size - 1];
    offer.last_id = id;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    offer.has_returned = true;
  }

  std::uint64_t next_key_;
  std::vector<Message> staged_;
};

}  // namespace shmq::test
