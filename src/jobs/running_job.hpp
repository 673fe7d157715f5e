// The Job that a handler is given.
#pragma once

#include <string>

#include <shmq/worker.hpp>

#include "jobs/queue.hpp"
#include "jobs/request.hpp"

namespace shmq::jobs {

inline constexpr std::size_t longest_error = 4096;

class RunningJob final : public Job {
 public:
  /// What the handler has asked to become of the entry.
  enum class Wish : std::uint8_t { none, retry, reject };

  /// What the jobs of one worker and group have in common.
  struct Context {
    Queue& queue;
    const group::View& group;
    const format::Owner& owner;
    const std::stop_token& stop;
    std::string reply_bytes{};  // Kept so that a reply allocates nothing.
  };

  /// `batch` has the memory of `entry`. The job may take it over, and keeps it while it lives.
  RunningJob(Context& context, Location location, const std::optional<Request>& request,
             Batch& batch, const Entry& entry) noexcept
      : context_(context), location_(location), request_(request), batch_(batch), entry_(entry) {}

  void retry_after(Duration time) override;
  void reject(std::string_view why) override;
  bool extend_lease() override;
  [[nodiscard]] std::stop_token stop_token() const override { return context_.stop; }
  [[nodiscard]] std::shared_ptr<const KeptEntry> keep_entry() override;
  bool reply(const Message& message) override;

  Wish wish = Wish::none;
  Duration delay{};
  std::string reason;

 private:
  Context& context_;
  Location location_;
  const std::optional<Request>& request_;
  Batch& batch_;
  const Entry& entry_;
  std::shared_ptr<const KeptEntry> kept_;
};

}  // namespace shmq::jobs
