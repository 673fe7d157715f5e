// The requests that one thread has in flight, and the subscriber to which their replies come.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <shmq/request.hpp>
#include <shmq/stream.hpp>

#include "api/subscriber_state.hpp"
#include "jobs/request.hpp"

namespace shmq::detail {

class Requests : boost::noncopyable {
 public:
  explicit Requests(const std::shared_ptr<StoreState>& store);
  ~Requests() { inbox_->leave(); }

  /// Returns the request's number.
  std::uint64_t send(const Stream& stream, const Message& message, Duration timeout);
  std::optional<Completion> receive(const WaitOptions& options);
  /// Sends a request and waits for its reply. It is for an object that is never given send().
  std::optional<Response> ask(const Stream& stream, const Message& message,
                              const RequestOptions& options);

  [[nodiscard]] std::size_t in_flight() const noexcept { return deadlines_.size(); }
  [[nodiscard]] std::uint64_t missed() const noexcept { return missed_; }
  [[nodiscard]] const std::shared_ptr<SubscriberState>& inbox() const noexcept { return inbox_; }

 private:
  /// Adds the request with the number `sent_`, and returns how much of its time is left.
  Duration post(const Stream& stream, const Message& message, Duration timeout,
                const AddOptions& options);
  static Response copy_of(const jobs::DecodedReply& reply);
  /// False if the request was not in flight.
  bool finish(std::uint64_t request) noexcept;
  void set_alarm() noexcept {
    inbox_->set_alarm(by_deadline_.empty() ? os::Instant::max() : by_deadline_.begin()->first);
  }

  std::shared_ptr<SubscriberState> inbox_;
  jobs::AddressText address_;
  std::uint64_t sent_ = 0;
  std::uint64_t missed_ = 0;
  std::map<std::uint64_t, os::Instant> deadlines_;
  std::set<std::pair<os::Instant, std::uint64_t>> by_deadline_;
  std::vector<Field> fields_;  // Kept only to spare allocations.
};

}  // namespace shmq::detail
