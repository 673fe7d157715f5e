// The sale itself, which is one stream: its opening, each accepted order, and each cancellation.
//
// Every process replays the stream to know the stock and the buyers. It decides by that, and adds
// its entry only if no other has come since. So a decision is one commit, and a process that is
// killed has either made it or left nothing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include <shmq/shmq.hpp>

namespace flash_sale {

enum class Answer : std::uint8_t {
  accepted,
  duplicate,  ///< An earlier attempt of this buyer's was accepted, and that order stands.
  cancelled,  ///< The buyer's order was not paid in time.
  sold_out,
};

/// One thread at a time.
class Sale {
 public:
  explicit Sale(const shmq::Store& store)
      : stream_(store.stream("orders", {.policy = shmq::Policy::keep_all})) {}

  [[nodiscard]] const shmq::Stream& stream() const noexcept { return stream_; }

  /// Does nothing if the sale has been opened before.
  void open(std::int64_t items) {
    do {
      catch_up();
    } while (last_ == shmq::Id::min() && !commit("items", std::to_string(items)));
  }

  Answer attempt(std::string_view buyer) {
    for (;;) {
      catch_up();
      if (const auto known = buyers_.find(buyer); known != buyers_.end()) return known->second;
      if (stock_ == 0) return Answer::sold_out;
      if (commit("buyer", buyer)) return Answer::accepted;
    }
  }

  /// Returns the buyer's item to the stock, once however often it is called.
  void cancel(std::string_view buyer) {
    for (;;) {
      catch_up();
      const auto known = buyers_.find(buyer);
      if (known == buyers_.end() || known->second == Answer::cancelled) return;
      if (commit("cancelled", buyer)) return;
    }
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  void catch_up() {
    for (shmq::Batch batch; !(batch = reader_.read({.count = shmq::all})).empty();) {
      for (const shmq::Entry& entry : batch) apply(*entry.begin());
      last_ = batch.back().id();
    }
  }

  void apply(const shmq::Field& event) {
    if (event.name == "items") {
      stock_ = std::stoll(std::string(event.value));
    } else {
      const bool is_order = event.name == "buyer";
      buyers_[std::string(event.value)] = is_order ? Answer::duplicate : Answer::cancelled;
      stock_ += is_order ? -1 : 1;
    }
  }

  // False if another process has decided something first.
  bool commit(std::string_view event, std::string_view value) {
    const shmq::Result<shmq::Id> added = stream_.try_add({{event, value}}, {.if_last_id = last_});
    if (!added && added.error != shmq::Errc::conflict) throw std::system_error(added.error);
    return static_cast<bool>(added);
  }

  shmq::Stream stream_;
  shmq::Reader reader_ = stream_.reader(shmq::Start::oldest());
  shmq::Id last_ = shmq::Id::min();
  std::int64_t stock_ = 0;
  std::unordered_map<std::string, Answer, Hash, std::equal_to<>> buyers_;  // To their next answers.
};

}  // namespace flash_sale
