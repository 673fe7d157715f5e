#include "pubsub/router.hpp"

#include <algorithm>

#include "log/wait_list.hpp"
#include "os/failure.hpp"
#include "pubsub/glob.hpp"
#include "pubsub/inbox.hpp"

namespace shmq::pubsub {
namespace {

constexpr std::chrono::milliseconds probe_period{250};
// Probes of other slots than the recipients', to find dead subscribers of idle channels.
constexpr std::uint32_t probes_per_period = 16;

}  // namespace

std::shared_ptr<Log> OpenInboxes::open(const Registry& registry, SubscriberRef ref) {
  std::shared_ptr<Log> inbox;
  const auto recall = [&](const auto& by_slot) {
    const auto known = by_slot.find(ref.slot);
    if (known != by_slot.end() && known->second.generation == ref.generation) {
      inbox = known->second.inbox.lock();
    }
  };
  by_slot_.try_read(recall);
  if (inbox) return inbox;
  const std::shared_ptr<Log> fresh = open_inbox(registry.peer(), registry.stem(ref));
  by_slot_.try_change([&](auto& by_slot) {
    recall(by_slot);  // Another thread may have opened it meanwhile.
    if (!inbox && fresh) by_slot[ref.slot] = {ref.generation, fresh};
  });
  return inbox ? inbox : fresh;
}

[[gnu::always_inline]] inline void Router::prepare() {
  if (const os::Instant now = os::coarse_now(); now >= period_end_) [[unlikely]]
    begin_period(now);
  if (registry_.shared().version.load(seq_cst) != version_) [[unlikely]]
    catch_up();  // SYNC(subscribers)
}

void Router::prepare_query() {
  ++period_;  // Every subscriber is probed afresh.
  prepare();
}

void Router::begin_period(os::Instant now) {
  registry_.check_present();
  if (version_) registry_.sweep(probes_per_period);  // The first catch_up() probes them all.
  ++period_;
  period_end_ = now + probe_period;
}

void Router::catch_up() {
  using format::subscribers_per_page;
  version_ = registry_.shared().version.load(seq_cst);  // SYNC(subscribers)
  const std::size_t limit = std::max<std::size_t>(registry_.limit(), recipients_.size());
  recipients_.resize(limit);
  page_versions_.resize(limit / subscribers_per_page);
  for (std::uint32_t page = 0; page < page_versions_.size(); ++page) {
    // SYNC(subscribers)
    const std::uint64_t version = registry_.shared().page_versions[page].load(seq_cst);
    if (std::exchange(page_versions_[page], version) == version) continue;
    for (std::uint32_t slot = page * subscribers_per_page, end = slot + subscribers_per_page;
         slot < end; ++slot) {
      // SYNC(subscribers). Most are free, and zero is the state "free".
      const std::uint64_t word = registry_.shared().slots[slot].word.low.load(seq_cst);
      if (format::SubscriberStateBits::get(word) != 0 || recipients_[slot]) follow(slot);
    }
  }
}

// A change that comes during this is announced after the versions were read, and so is not lost.
void Router::follow(std::uint32_t slot) {
  std::unique_ptr<Recipient>& recipient = recipients_[slot];
  const Occupant occupant = registry_.occupant(slot);
  if (recipient && recipient->occupant != occupant) {
    index_.forget(*recipient);
    recipient.reset();
  }
  if (!recipient) {
    if (occupant.state == format::SubscriberState::free || !registry_.probe(occupant) ||
        occupant.state != format::SubscriberState::live) {
      return;
    }
    recipient = std::make_unique<Recipient>();
    recipient->occupant = occupant;
    recipient->probed_in = period_;
  }

  const auto changes = read_journal(registry_, occupant, recipient->journal_end);
  if (!changes || changes->from_scratch) index_.forget(*recipient);
  if (!changes) return;
  for (const Change& change : changes->list) index_.apply(*recipient, change);
  // The subscriber's misses cannot be counted, but one tells it that something is wrong.
  if (changes->damaged && changes->end != recipient->journal_end)
    registry_.count_miss(occupant.ref);
  recipient->journal_end = changes->end;
}

inline bool Router::is_alive(Recipient& recipient) {
  if (recipient.probed_in != period_) [[unlikely]] {
    recipient.is_alive = registry_.probe(recipient.occupant);
    recipient.probed_in = period_;
  }
  return recipient.is_alive;
}

// Whatever goes wrong with one subscriber, the others still get the message.
inline bool Router::send(Recipient& recipient, const Publication& message,
                         const HandOver* hand_over, std::exception_ptr& failure) noexcept {
  try {
    if (!is_alive(recipient)) return false;
    // The owner is checked, since the slot may have passed from another process to this one.
    if (hand_over != nullptr && registry_.peer().is(recipient.occupant.owner) &&
        (*hand_over)(recipient.occupant.ref.slot, message)) {
      return true;
    }
    if (!recipient.inbox) [[unlikely]]
      recipient.inbox = inboxes_.open(registry_, recipient.occupant.ref);
    if (recipient.inbox) {
      deliver(*recipient.inbox, message);
      return true;
    }
  } catch (const std::exception& error) {
    if (os::is_callers_fault(error)) failure = std::current_exception();
  }
  registry_.count_miss(recipient.occupant.ref);
  if (recipient.inbox) log::announce_entries(*recipient.inbox);
  return false;
}

std::size_t Router::publish(std::string_view channel, std::string_view payload,
                            const HandOver* hand_over, std::exception_ptr& failure) {
  prepare();
  std::size_t deliveries = 0;
  for (const Topic* topic : index_.match(channel)) {
    Publication message{channel, payload};
    if (topic->by == By::pattern) message.pattern = topic->name;
    for (Recipient* recipient : topic->recipients)
      deliveries += send(*recipient, message, hand_over, failure) ? 1U : 0U;
  }
  return deliveries;
}

bool Router::has_listener(const Topic& topic) {
  return std::ranges::any_of(topic.recipients, [&](Recipient* one) { return is_alive(*one); });
}

std::vector<std::string> Router::channels(std::optional<std::string_view> pattern) {
  prepare_query();
  std::vector<std::string> names;
  index_.for_each_channel([&](const Topic& topic) {
    if ((!pattern || glob_matches(*pattern, topic.name)) && has_listener(topic)) {
      names.emplace_back(topic.name);
    }
  });
  std::ranges::sort(names);
  return names;
}

std::size_t Router::subscriber_count(std::string_view channel) {
  prepare_query();
  const Topic* topic = index_.find_channel(channel);
  if (topic == nullptr) return 0;
  return static_cast<std::size_t>(
      std::ranges::count_if(topic->recipients, [&](Recipient* one) { return is_alive(*one); }));
}

std::size_t Router::pattern_count() {
  prepare_query();
  std::size_t count = 0;
  index_.for_each_pattern([&](const Topic& topic) { count += has_listener(topic) ? 1U : 0U; });
  return count;
}

}  // namespace shmq::pubsub
