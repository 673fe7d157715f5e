#include "pubsub/index.hpp"

#include <shmq/subscriber.hpp>

#include "pubsub/glob.hpp"

namespace shmq::pubsub {
namespace {

// Up to this many hashes and matches are cheaper than an allocation to remember their outcome.
constexpr std::size_t cheap_steps = 16;
constexpr std::size_t most_outcome_bytes = std::size_t{8} << 20;
constexpr std::size_t bytes_per_outcome = 128;

}  // namespace

void Index::apply(Recipient& recipient, const Change& change) {
  Topic& topic = topic_for(change.by, change.name);
  if (change.is_removal) {
    recipient.topics.erase(&topic);
    leave(topic, recipient);
  } else if (recipient.topics.insert(&topic).second) {
    topic.recipients.push_back(&recipient);
  }
}

Topic& Index::topic_for(By by, const std::string& name) {
  const auto find_or_add = [&](auto& topics) -> Topic& {
    const auto [entry, is_new] = topics.try_emplace(name);
    if (is_new) {
      entry->second = {by, entry->first, {}};
      has_last_ = false;
      if (by == By::pattern) forget_outcomes();
    }
    return entry->second;
  };
  if (by == By::channel) return find_or_add(channels_);
  const auto [family, is_new] = patterns_.try_emplace(glob_prefix(name));
  if (is_new) ++prefix_sizes_[family->first.size()];
  return find_or_add(family->second);
}

void Index::leave(Topic& topic, Recipient& recipient) {
  std::erase(topic.recipients, &recipient);
  if (!topic.recipients.empty()) return;
  has_last_ = false;
  if (topic.by == By::channel) {
    channels_.erase(channels_.find(topic.name));
    return;
  }
  forget_outcomes();
  const auto family = patterns_.find(glob_prefix(topic.name));
  family->second.erase(family->second.find(topic.name));
  if (!family->second.empty()) return;
  if (--prefix_sizes_[family->first.size()] == 0) prefix_sizes_.erase(family->first.size());
  patterns_.erase(family);
}

const std::vector<const Topic*>& Index::match(std::string_view channel) {
  if (has_last_ && channel == last_channel_) return last_topics_;
  has_last_ = false;
  last_channel_ = channel;
  last_topics_.clear();
  if (const Topic* own = find_channel(channel)) last_topics_.push_back(own);
  if (!patterns_.empty() && !channel.starts_with(shard_channel_prefix)) match_patterns(channel);
  has_last_ = true;
  return last_topics_;
}

void Index::match_patterns(std::string_view channel) {
  if (const auto known = outcomes_.find(channel); known != outcomes_.end()) {
    last_topics_.insert(last_topics_.end(), known->second.begin(), known->second.end());
    return;
  }
  const auto first = std::ssize(last_topics_);
  std::size_t steps = 0;
  for (const auto& [size, count] : prefix_sizes_) {
    if (size > channel.size()) break;
    ++steps;
    const auto family = patterns_.find(channel.substr(0, size));
    if (family == patterns_.end()) continue;
    steps += family->second.size();
    for (const auto& [pattern, topic] : family->second) {
      if (glob_matches(pattern, channel)) last_topics_.push_back(&topic);
    }
  }
  if (steps <= cheap_steps) return;
  if (outcome_bytes_ > most_outcome_bytes) forget_outcomes();
  outcomes_.try_emplace(last_channel_, last_topics_.begin() + first, last_topics_.end());
  outcome_bytes_ += bytes_per_outcome + channel.size() + last_topics_.size() * sizeof(void*);
}

void Index::forget_outcomes() {
  // clear() would keep the buckets, and go through them all at each later call.
  if (!outcomes_.empty()) outcomes_ = decltype(outcomes_)();
  outcome_bytes_ = 0;
}

}  // namespace shmq::pubsub
