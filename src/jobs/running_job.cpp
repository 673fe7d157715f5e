#include "jobs/running_job.hpp"

#include "os/failure.hpp"

namespace shmq::jobs {

void RunningJob::retry_after(Duration time) {
  wish = Wish::retry;
  delay = std::max(time, Duration::zero());
}

void RunningJob::reject(std::string_view why) {
  reason = why.substr(0, longest_error);
  wish = Wish::reject;
}

// A lease ends with its holder's process, so this need not reach the disk.
bool RunningJob::extend_lease() {
  return change_owned(context_.group, location_, context_.owner,
                      [](DeliveryState& delivery) { delivery.delivered_ms = os::wall_ms(); });
}

std::shared_ptr<const KeptEntry> RunningJob::keep_entry() {
  if (!kept_) kept_ = std::make_shared<KeptEntry>(KeptEntry{std::move(batch_), entry_});
  return kept_;
}

bool RunningJob::reply(const Message& message) {
  if (!message.is_raw() && message.fields().empty()) {
    os::fail(Errc::invalid_argument, "a reply needs at least one field, or a raw payload");
  }
  if (!request_) return false;
  return context_.queue.publish(request_->channel,
                                encode_reply(request_->number, message, context_.reply_bytes)) != 0;
}

}  // namespace shmq::jobs
