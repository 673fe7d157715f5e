// One publisher's private copy of the subscriptions, arranged so that finding those of a channel
// does not depend on how many others there are. Channels are hashed. Patterns are hashed by the
// bytes before their first wildcard, and where many share those, the outcome is remembered.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "log/log.hpp"
#include "pubsub/journal.hpp"

namespace shmq::pubsub {

struct Recipient;

/// A channel or pattern that somebody subscribes to.
struct Topic {
  By by = By::channel;
  std::string_view name;  // Views its key in the index.
  std::vector<Recipient*> recipients;
};

/// A subscriber, as one publisher knows it.
struct Recipient {
  Occupant occupant;
  std::shared_ptr<Log> inbox;   // Null until its first message.
  std::uint64_t probed_in = 0;  // The probe period in which `is_alive` was last checked.
  bool is_alive = true;
  std::uint64_t journal_end = 0;
  std::unordered_set<Topic*> topics;
};

class Index {
 public:
  void apply(Recipient& recipient, const Change& change);
  /// Removes all of the recipient's subscriptions.
  void forget(Recipient& recipient) {
    for (Topic* topic : recipient.topics) leave(*topic, recipient);
    recipient.topics = {};
  }

  /// Null if nobody subscribes to the channel.
  [[nodiscard]] const Topic* find_channel(std::string_view channel) const {
    const auto found = channels_.find(channel);
    return found == channels_.end() ? nullptr : &found->second;
  }
  /// The channel's own topic and then the patterns that match it, valid until the next call.
  const std::vector<const Topic*>& match(std::string_view channel);

  template <class Visit>
  void for_each_channel(Visit visit) const {
    for (const auto& entry : channels_) visit(entry.second);
  }
  template <class Visit>
  void for_each_pattern(Visit visit) const {
    for (const auto& family : patterns_) {
      for (const auto& entry : family.second) visit(entry.second);
    }
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  template <class Value>
  using ByName = std::unordered_map<std::string, Value, Hash, std::equal_to<>>;

  Topic& topic_for(By by, const std::string& name);
  void leave(Topic& topic, Recipient& recipient);
  void match_patterns(std::string_view channel);
  void forget_outcomes();

  ByName<Topic> channels_;
  ByName<std::map<std::string, Topic, std::less<>>> patterns_;  // By prefix.
  std::map<std::size_t, std::size_t> prefix_sizes_;             // How many prefixes have each size.
  ByName<std::vector<const Topic*>> outcomes_;                  // By channel.
  std::size_t outcome_bytes_ = 0;

  bool has_last_ = false;
  std::string last_channel_;
  std::vector<const Topic*> last_topics_;
};

}  // namespace shmq::pubsub
