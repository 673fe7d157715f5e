#include <shmq/worker.hpp>

#include "api/source.hpp"
#include "jobs/dead_letter.hpp"
#include "jobs/worker_loop.hpp"
#include "os/failure.hpp"
#include "os/process.hpp"

namespace shmq {
namespace {

class WorkerQueue final : public jobs::Queue {
 public:
  WorkerQueue(const detail::GroupState& of, Consumer consumer, detail::ConsumerState& state,
              std::string_view dead_letters)
      : of_(of), consumer_(std::move(consumer)), state_(state), dead_letters_(dead_letters) {}

  Batch read(const ReadOptions& options) override { return consumer_.read(options); }
  bool ack(Id id) override { return consumer_.ack(id); }

  Batch claim(jobs::PendingPass& pass, std::optional<jobs::ClaimedEntry>& claimed) override {
    state_.stream().check_usable();
    state_.member.last_delivery.entries = {};  // Their buffer is about to be reused.
    detail::BatchBuffer& buffer = state_.free_buffer();
    return buffer.lend([&] {
      claimed = pass.claim_next(buffer.pin(), buffer.entries());
      return std::uint64_t{0};
    });
  }

  bool dead_letter(const Entry& entry, std::string_view error) override {
    const auto target = detail::ensure_log(of_.stream->store, FileKind::stream, dead_letters_, {});
    return jobs::move_to_dead_letters(of_.view, of_.name, state_.member.owner, entry, error,
                                      *target->log, [&] { target->emit("xadd"); });
  }

 private:
  const detail::GroupState& of_;
  Consumer consumer_;
  detail::ConsumerState& state_;
  std::string_view dead_letters_;
};

void require_option(bool holds, const char* message) {
  if (!holds) os::fail(Errc::invalid_argument, message);
}

}  // namespace

Worker::Worker(Group group, Handler handler, WorkerOptions options)
    : group_(std::move(group)), handler_(std::move(handler)), options_(std::move(options)) {
  const std::string& stream = group_.state_->stream->log->name();
  if (!options_.dead_letter_stream)
    options_.dead_letter_stream = stream + ':' + group_.name() + ":dead";
  require_option(handler_ != nullptr, "a worker needs a handler");
  require_option(options_.max_deliveries >= 1 && options_.max_deliveries <= Entry::max_deliveries,
                 "a worker's max_deliveries must be from 1 to 1,048,575");
  require_option(
      options_.retry_delay >= Duration::zero() && options_.max_retry_delay >= Duration::zero(),
      "a worker's retry delays cannot be negative");
  require_option(options_.lease > Duration::zero(),
                 "a worker's lease must be above zero; leave it out for none");
  require_option(*options_.dead_letter_stream != stream,
                 "dead letters would be delivered again; choose another stream for them");
  group::check_name("consumer", options_.name, limits::consumer_name_bytes);
  group::check_name("dead-letter stream", *options_.dead_letter_stream, limits::stream_name_bytes);
}

WorkerStats Worker::run(const std::stop_token& stop) const {
  const detail::GroupState& of = *group_.state_;
  of.stream->check_usable();
  group::Member member = of.member(options_.name);
  member.is_worker = true;
  if (member.name.empty()) {
    member.name =
        "worker-" + std::to_string(os::process_id()) + '-' + std::to_string(os::random_word());
  }
  group::join_as_worker(of.view, member);
  const auto state = std::make_shared<detail::ConsumerState>(of, std::move(member));
  const os::Finally leave{[&] {
    of.view.log().peer().do_housekeeping([&] { group::leave(state->view, state->member.owner); });
  }};
  WorkerQueue queue(of, Consumer(state), *state, *options_.dead_letter_stream);
  return jobs::run_worker(queue, of.view, state->member, handler_, options_, stop);
}

}  // namespace shmq
