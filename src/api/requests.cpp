#include "api/requests.hpp"

#include <cstring>

#include "os/failure.hpp"
#include "pubsub/inbox.hpp"

namespace shmq {
namespace detail {

namespace {

// Subscribes to a channel that nobody else has.
std::string open_channel(SubscriberState& inbox) {
  std::string channel = std::string(jobs::reply_channel_prefix) + std::to_string(os::random_word());
  inbox.add(pubsub::By::channel, channel);
  return channel;
}

std::optional<jobs::DecodedReply> reply_in(const Batch& batch) {
  return batch.empty() ? std::nullopt : jobs::decode_reply(publication_of(batch.front()).payload);
}

}  // namespace

// The buffer is as large as a stream, since all the replies in flight may wait there at once.
Requests::Requests(const std::shared_ptr<StoreState>& store)
    : inbox_(make_subscriber(store, {catalog::default_capacity(store->peer.directory())})),
      address_(open_channel(*inbox_)) {}

Duration Requests::post(const Stream& stream, const Message& message, Duration timeout,
                        const AddOptions& options) {
  if (timeout <= Duration::zero())
    os::fail(Errc::invalid_argument, "a request's timeout must be above zero");
  if (!message.is_raw() && message.fields().empty())
    os::fail(Errc::invalid_argument, "a request needs at least one field, or a raw payload");
  timeout = std::min(timeout, forever / 2);
  // The workers' deadline is rounded down, and is read first, so that it never comes after ours.
  const std::uint64_t sent_ms = os::wall_ms();
  const auto whole_ms =
      static_cast<std::uint64_t>(std::chrono::floor<std::chrono::milliseconds>(timeout).count());
  const std::string_view address = address_.of(++sent_, sent_ms + whole_ms);
  fields_.clear();
  fields_.push_back({message.is_raw() ? jobs::raw_reply_field : jobs::reply_field, address});
  jobs::append_fields(fields_, message);
  // The entry's ID tells, with no further look at the clock, how long it has waited for room.
  const std::uint64_t added_ms = stream.add(fields_, options).ms;
  if (added_ms <= sent_ms + 1) [[likely]]
    return timeout;
  const std::uint64_t waited_ms =
      std::clamp(os::wall_ms(), sent_ms + 1, sent_ms + 1 + whole_ms) - (sent_ms + 1);
  return timeout - std::chrono::milliseconds(waited_ms);
}

std::uint64_t Requests::send(const Stream& stream, const Message& message, Duration timeout) {
  inbox_->check_ours();
  const Duration left = post(stream, message, timeout, {});
  const os::Instant deadline = os::now() + left;
  deadlines_.emplace_hint(deadlines_.end(), sent_, deadline);
  by_deadline_.emplace_hint(by_deadline_.end(), deadline, sent_);
  set_alarm();
  return sent_;
}

// In whole words, so that a raw payload is aligned as an entry's is.
Response Requests::copy_of(const jobs::DecodedReply& reply) {
  auto words = std::make_shared_for_overwrite<std::uint64_t[]>(reply.body.size() / 8 + 1);
  std::memcpy(words.get(), reply.body.data(), reply.body.size());
  const auto* const bytes = reinterpret_cast<const std::byte*>(words.get());
  return {Entry({}, reply.kind, {bytes, reply.body.size()}, 0), {std::move(words), bytes}};
}

std::optional<Response> Requests::ask(const Stream& stream, const Message& message,
                                      const RequestOptions& options) {
  const Duration time =
      post(stream, message, options.timeout, {.block = options.timeout, .stop = options.stop});
  const os::Instant deadline = os::now() + time;
  for (Duration left = time;; left = deadline - os::now()) {
    const Batch batch = inbox_->receive({1, left, options.stop, options.spin});
    if (batch.empty() && batch.missed() == 0) return std::nullopt;
    // Replies to earlier requests, which have timed out, are passed over.
    if (const auto reply = reply_in(batch); reply && reply->request == sent_)
      return copy_of(*reply);
  }
}

bool Requests::finish(std::uint64_t request) noexcept {
  const auto found = deadlines_.find(request);
  if (found == deadlines_.end()) return false;
  by_deadline_.erase({found->second, request});
  deadlines_.erase(found);
  set_alarm();
  return true;
}

// A reply that has come is taken before a timeout, however late the caller asks.
std::optional<Completion> Requests::receive(const WaitOptions& options) {
  const os::Instant start = os::now();
  for (os::Instant now = start;; now = os::now()) {
    const Duration left = options.block - std::min<Duration>(now - start, options.block);
    const Duration until_timeout = by_deadline_.empty()
                                       ? Duration::zero()
                                       : std::max<Duration>(by_deadline_.begin()->first - now, {});
    const Batch batch =
        inbox_->receive({1, std::min(left, until_timeout), options.stop, options.spin});
    missed_ += batch.missed();
    if (!batch.empty()) {
      const auto reply = reply_in(batch);
      if (!reply || !deadlines_.contains(reply->request)) continue;
      Completion completion{reply->request, copy_of(*reply)};
      finish(reply->request);
      return completion;
    }
    if (batch.missed() != 0) continue;
    if (!by_deadline_.empty() && until_timeout == Duration::zero()) {
      const std::uint64_t request = by_deadline_.begin()->second;
      finish(request);
      return Completion{request};
    }
    if (by_deadline_.empty() || left == Duration::zero() || options.stop.stop_requested())
      return std::nullopt;
  }
}

}  // namespace detail

std::optional<Response> Stream::request(const Message& message,
                                        const RequestOptions& options) const {
  detail::StoreState& store = *state_->store;
  const os::Pool<detail::Requests>::Loan loan(store.requests);
  std::shared_ptr<detail::Requests>& requests = loan.object();
  if (!requests || !requests->inbox()->is_ours()) [[unlikely]] {
    // The store keeps it between calls, so it must not keep the store.
    requests = std::make_shared<detail::Requests>(
        std::shared_ptr<detail::StoreState>(std::shared_ptr<void>(), &store));
  }
  return requests->ask(*this, message, options);
}

Requester Stream::requester() const {
  state_->check_usable();
  return {state_, std::make_shared<detail::Requests>(state_->store)};
}

std::uint64_t Requester::send(const Message& message, Duration timeout) {
  return requests_->send(Stream(stream_), message, timeout);
}

std::optional<Completion> Requester::receive(const WaitOptions& options) {
  return requests_->receive(options);
}

std::uint64_t Requester::missed() const noexcept { return requests_->missed(); }

std::size_t Requester::in_flight() const noexcept { return requests_->in_flight(); }

}  // namespace shmq
