#include "api/requests.hpp"

#include <cstring>

#include "jobs/request.hpp"
#include "os/failure.hpp"
#include "pubsub/inbox.hpp"

namespace shmq {
namespace detail {

// The buffer is as large as a stream, since all the replies in flight may wait there at once.
Requests::Requests(const std::shared_ptr<StoreState>& store)
    : inbox_(make_subscriber(store, {catalog::default_capacity(store->peer.directory())})),
      channel_(std::string(jobs::reply_channel_prefix) + std::to_string(os::random_word())) {
  inbox_->add(pubsub::By::channel, channel_);
}

std::uint64_t Requests::send(const Stream& stream, const Message& message, Duration timeout,
                             const AddOptions& options) {
  inbox_->check_ours();
  if (timeout <= Duration::zero())
    os::fail(Errc::invalid_argument, "a request's timeout must be above zero");
  if (!message.is_raw() && message.fields().empty())
    os::fail(Errc::invalid_argument, "a request needs at least one field, or a raw payload");
  timeout = std::min(timeout, forever / 2);
  // The workers' deadline is rounded down, and is read first, so that it never comes after ours.
  const std::uint64_t sent_ms = os::wall_ms();
  const auto whole_ms =
      static_cast<std::uint64_t>(std::chrono::floor<std::chrono::milliseconds>(timeout).count());
  const std::uint64_t request = ++sent_;
  jobs::ReplyAddress{request, sent_ms + whole_ms, channel_}.encode(address_);
  fields_.assign(1, {jobs::reply_field, address_});
  jobs::append_fields(fields_, message);
  stream.add(fields_, options);
  // A wait for room has used up part of the time.
  const std::uint64_t waited_ms =
      std::clamp(os::wall_ms(), sent_ms + 1, sent_ms + 1 + whole_ms) - (sent_ms + 1);
  const os::Instant deadline = os::now() + timeout - std::chrono::milliseconds(waited_ms);
  deadlines_.emplace(request, deadline);
  by_deadline_.emplace(deadline, request);
  set_alarm();
  return request;
}

bool Requests::finish(std::uint64_t request) noexcept {
  const auto found = deadlines_.find(request);
  if (found == deadlines_.end()) return false;
  by_deadline_.erase({found->second, request});
  deadlines_.erase(found);
  set_alarm();
  return true;
}

void Requests::forget_all() noexcept {
  deadlines_.clear();
  by_deadline_.clear();
  set_alarm();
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
      const auto reply = jobs::decode_reply(publication_of(batch.front()).payload);
      if (!reply || !deadlines_.contains(reply->request)) continue;
      // Whole words, so that a raw payload is aligned as an entry's is.
      const auto words =
          std::make_shared_for_overwrite<std::uint64_t[]>(reply->body.size() / 8 + 1);
      std::memcpy(words.get(), reply->body.data(), reply->body.size());
      finish(reply->request);
      const Entry view({}, reply->kind,
                       {reinterpret_cast<const std::byte*>(words.get()), reply->body.size()}, 0);
      return Completion{reply->request, Response(view, {words, words.get()})};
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

namespace {

using IdleRequests = std::vector<std::shared_ptr<detail::Requests>>;

// The store keeps these between calls, so they must not keep the store.
std::shared_ptr<detail::Requests> borrow_requests(detail::StoreState& store) {
  std::shared_ptr<detail::Requests> requests;
  store.idle_requests.try_change([&](IdleRequests& idle) {
    if (idle.empty()) return;
    requests = std::move(idle.back());
    idle.pop_back();
  });
  if (requests && requests->inbox()->is_ours()) return requests;
  return std::make_shared<detail::Requests>(
      std::shared_ptr<detail::StoreState>(std::shared_ptr<void>(), &store));
}

}  // namespace

std::optional<Response> Stream::request(const Message& message,
                                        const RequestOptions& options) const {
  std::shared_ptr<detail::Requests> requests = borrow_requests(*state_->store);
  const os::Finally give_back{[&] {
    requests->forget_all();
    state_->store->peer.do_housekeeping([&] {
      state_->store->idle_requests.try_change(
          [&](IdleRequests& idle) { idle.push_back(std::move(requests)); });
    });
  }};
  requests->send(*this, message, options.timeout, {.block = options.timeout, .stop = options.stop});
  std::optional<Completion> completion = requests->receive({forever, options.stop, options.spin});
  return completion ? std::move(completion->response) : std::nullopt;
}

Requester Stream::requester() const {
  state_->check_usable();
  return {state_, std::make_shared<detail::Requests>(state_->store)};
}

std::uint64_t Requester::send(const Message& message, Duration timeout) {
  return requests_->send(Stream(stream_), message, timeout, {});
}

std::optional<Completion> Requester::receive(const WaitOptions& options) {
  return requests_->receive(options);
}

std::uint64_t Requester::missed() const noexcept { return requests_->missed(); }

std::size_t Requester::in_flight() const noexcept { return requests_->in_flight(); }

}  // namespace shmq
