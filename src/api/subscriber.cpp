#include <shmq/store.hpp>
#include <shmq/subscriber.hpp>

#include "api/subscriber_state.hpp"
#include "catalog/settings.hpp"
#include "os/failure.hpp"
#include "pubsub/inbox.hpp"

namespace shmq {
namespace detail {

// Moves from `membership` last, so that after a failure the caller's frees the slot and files.
SubscriberState::SubscriberState(const std::shared_ptr<StoreState>& store,
                                 std::unique_ptr<pubsub::Membership>& membership,
                                 const SubscriberOptions& options)
    : Source(std::make_shared<StreamState>(
          store, pubsub::create_inbox(store->peer, membership->registry().stem(membership->ref()),
                                      options))),
      journal_(membership->registry(), membership->ref()),
      bookmark_(reading::resolve(log(), Start::oldest())),
      membership_(std::move(membership)) {}

bool SubscriberState::is_ready() {
  check_ours();
  if (may_reap()) store()->housekeeper.run();
  return reading::has_unread(log(), bookmark_) || membership_->misses() != 0 ||
         (alarm_ != os::Instant::max() && os::now() >= alarm_);
}

void SubscriberState::enlist(peers::Ticket ticket) {
  trimmer_.rest(log());
  log::enlist(log(), log().front().for_entries, ticket);
  if (expiry_subscriptions_ != 0) store()->keyspace.strings.enlist(ticket);
}

// A subscriber with unread messages reaps nothing, or the events would overrun its own inbox.
bool SubscriberState::may_reap() noexcept {
  if (expiry_subscriptions_ != 0) membership_->await_expiry();
  bool idle = false;
  if (store()->housekeeper.has_expired_keys()) {
    store()->peer.do_housekeeping([&] { idle = !reading::has_unread(log(), bookmark_); });
  }
  return idle;
}

os::Instant SubscriberState::tick() {
  keys::Housekeeper& housekeeper = store()->housekeeper;
  const os::Instant next = std::min(log().next_tick(), alarm_);
  if (expiry_subscriptions_ == 0) return next;
  return std::min(next, may_reap() ? housekeeper.reap_and_reschedule() : housekeeper.next_expiry());
}

bool SubscriberState::add(pubsub::By by, std::string_view name) {
  check_ours();
  if (!journal_.add(by, name)) return false;
  if (keys::may_hear_of_expiry(name, by == pubsub::By::pattern) && ++expiry_subscriptions_ == 1) {
    membership_->await_expiry();
    log::wake_everyone(log());  // An event loop must now set its timer for the next expiry.
  }
  return true;
}

bool SubscriberState::remove(pubsub::By by, std::string_view name) {
  check_ours();
  if (!journal_.remove(by, name)) return false;
  if (keys::may_hear_of_expiry(name, by == pubsub::By::pattern)) --expiry_subscriptions_;
  return true;
}

Batch SubscriberState::receive(const ReadOptions& options) {
  check_ours();
  stream().check_usable();
  if (may_reap()) store()->housekeeper.run();
  const auto step = [&](BatchBuffer& buffer, bool polls) {
    const std::uint64_t overrun =
        reading::read_on(buffer.pin(), bookmark_, options.count, polls, buffer.entries());
    trimmer_.passed(log(), bookmark_.place);
    return overrun + membership_->take_misses();
  };
  return read_from(*this, options, step, &bookmark_.place);
}

void SubscriberState::fail_inherited() {
  os::fail(Errc::invalid_argument,
           "this subscriber belongs to the process that forked this one, or this program has "
           "closed the descriptor that kept it alive; make another");
}

std::shared_ptr<SubscriberState> make_subscriber(const std::shared_ptr<StoreState>& store,
                                                 const SubscriberOptions& options) {
  catalog::check_options({.capacity = options.capacity});
  pubsub::Registry& registry = store->broker.registry();
  registry.check_present();
  auto membership = std::make_unique<pubsub::Membership>(registry);
  return std::make_shared<SubscriberState>(store, membership, options);
}

Publication publication_of(const Entry& entry) { return Publications::decode(entry); }

}  // namespace detail

Subscriber Store::subscriber(const SubscriberOptions& options) const {
  return Subscriber(detail::make_subscriber(state_, options));
}

std::size_t Store::publish(std::string_view channel, std::string_view payload) const {
  if (state_->housekeeper.has_expired_keys()) state_->housekeeper.run();
  return state_->broker.publish(channel, payload);
}

std::size_t Store::publish(std::string_view channel, std::string_view payload,
                           const HandOver& hand_over) const {
  if (state_->housekeeper.has_expired_keys()) state_->housekeeper.run();
  return state_->broker.publish(channel, payload, hand_over ? &hand_over : nullptr);
}

std::vector<std::string> Store::channels(std::optional<std::string_view> pattern) const {
  return state_->broker.channels(pattern);
}

std::size_t Store::subscriber_count(std::string_view channel) const {
  return state_->broker.subscriber_count(channel);
}

std::size_t Store::pattern_count() const { return state_->broker.pattern_count(); }

Publication Publications::decode(const Entry& entry) {
  return pubsub::decode({reinterpret_cast<const char*>(entry.body_), entry.size_});
}

Subscriber::~Subscriber() {
  if (state_) state_->leave();
}

bool Subscriber::subscribe(std::string_view channel) {
  return state_->add(pubsub::By::channel, channel);
}

bool Subscriber::subscribe_pattern(std::string_view pattern) {
  return state_->add(pubsub::By::pattern, pattern);
}

bool Subscriber::unsubscribe(std::string_view channel) {
  return state_->remove(pubsub::By::channel, channel);
}

bool Subscriber::unsubscribe_pattern(std::string_view pattern) {
  return state_->remove(pubsub::By::pattern, pattern);
}

std::vector<std::string> Subscriber::channels() const {
  const pubsub::Journal::Names& names = state_->journal().names(pubsub::By::channel);
  return {names.begin(), names.end()};
}

std::vector<std::string> Subscriber::patterns() const {
  const pubsub::Journal::Names& names = state_->journal().names(pubsub::By::pattern);
  return {names.begin(), names.end()};
}

std::size_t Subscriber::subscription_count() const noexcept {
  const pubsub::Journal& journal = state_->journal();
  return journal.names(pubsub::By::channel).size() + journal.names(pubsub::By::pattern).size();
}

std::uint32_t Subscriber::number() const noexcept { return state_->slot(); }

bool Subscriber::still_wants(const Publication& message) const noexcept {
  const pubsub::By by = message.pattern ? pubsub::By::pattern : pubsub::By::channel;
  return state_->journal().names(by).contains(message.pattern.value_or(message.channel));
}

Publications Subscriber::receive(const ReadOptions& options) {
  return Publications(state_->receive(options));
}

}  // namespace shmq
