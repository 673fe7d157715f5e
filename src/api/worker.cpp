#include <shmq/worker.hpp>

#include <list>

#include <shmq/selector.hpp>

#include "api/companions.hpp"
#include "api/dead_letters.hpp"
#include "api/source.hpp"
#include "format/companions.hpp"
#include "jobs/dispatcher.hpp"
#include "log/seal.hpp"
#include "os/failure.hpp"
#include "os/process.hpp"

namespace shmq {
namespace {

using detail::GroupState;

std::string dead_letter_stream(const GroupState& of, const WorkerOptions& options) {
  return options.dead_letter_stream.value_or(
      format::dead_letter_name(of.stream->log->name(), of.name));
}

void require_option(bool holds, const char* message) {
  if (!holds) os::fail(Errc::invalid_argument, message);
}

}  // namespace

namespace detail {

/// Joins a group as a worker, and leaves it at the end.
struct JoinedWorker : boost::noncopyable {
  JoinedWorker(const GroupState& of, const std::string& name) {
    of.stream->check_usable();
    group::Member member = of.member(name);
    member.is_worker = true;
    group::join_as_worker(of.view, member);
    state = std::make_shared<detail::ConsumerState>(of, std::move(member));
  }
  ~JoinedWorker() {
    state->log().peer().do_housekeeping([this] { group::leave(state->view, state->member.owner); });
  }

  std::shared_ptr<detail::ConsumerState> state;
};

}  // namespace detail

/// A worker's consumer in one group. Its dead letters are those of `main`, which differs from `of`
/// if that is the group of retried ones.
class Worker::Membership final : public jobs::Queue, boost::noncopyable {
 public:
  Membership(jobs::Run& run, std::shared_ptr<const GroupState> of, const GroupState& main,
             const std::string& name)
      : of_(std::move(of)),
        main_(main),
        letters_(dead_letter_stream(main, run.options)),
        joined_(*of_, name),
        dispatcher(run, *this, joined_.state->view, joined_.state->member) {}

  Batch read(const ReadOptions& options) override { return consumer_.read(options); }
  bool ack(Id id) override { return consumer_.ack(id); }

  Batch collect(const Fill& fill) override {
    detail::ConsumerState& state = *joined_.state;
    state.stream().check_usable();
    state.before_reusing_buffer();
    detail::BatchBuffer& buffer = state.free_buffer();
    return buffer.lend([&] { fill(buffer.pin(), buffer.entries()); });
  }

  bool dead_letter(jobs::Location location, const Entry& shown, std::string_view error) override {
    const std::string id = to_string(shown.id());
    const std::string deliveries = std::to_string(shown.deliveries());
    const auto& names = jobs::dead_letter_fields;
    std::vector<Field> fields{{names[0], main_.stream->log->name()},
                              {names[1], main_.name},
                              {names[2], id},
                              {names[3], deliveries},
                              {names[4], error}};
    jobs::append_fields(fields, shown);
    const auto target = detail::ensure_log(of_->stream->store, FileKind::stream, letters_, {});
    return jobs::move_dead_letter(
        of_->view, location, joined_.state->member.owner,
        {fields, *target->log, [&] { target->emit("xadd"); }, shown.alignment_class()});
  }

  // A move commits only in the segment in which it has looked: see dedup::TokenCheck::admits().
  void stop_dead_letter_moves() override {
    of_->stream->store->peer.after_commit([&] {
      if (const auto target = detail::find_log(of_->stream->store, FileKind::stream, letters_))
        log::seal_tail(*target->log);
    });
  }

  bool drop_dead_letter(Id shown, std::uint64_t since_ms) override {
    return detail::drop_dead_letter(main_, letters_, shown, since_ms) != 0;
  }

  std::size_t publish(std::string_view channel, std::string_view payload) override {
    return of_->stream->store->broker.publish(channel, payload);
  }

  [[nodiscard]] Consumer& consumer() noexcept { return consumer_; }
  [[nodiscard]] const GroupState& group() const noexcept { return *of_; }

 private:
  std::shared_ptr<const GroupState> of_;
  const GroupState& main_;
  std::string letters_;
  detail::JoinedWorker joined_;
  Consumer consumer_{joined_.state};

 public:
  jobs::Dispatcher dispatcher;
};

/// One call of run().
class Worker::Loop : boost::noncopyable {
 public:
  Loop(const Worker& worker, const std::stop_token& stop)
      : unsynced_(worker.groups_.front().state_->stream->store->peer),
        run_{worker.handler_, worker.options_, stop, unsynced_},
        name_(worker.options_.name) {
    if (name_.empty())
      name_ =
          "worker-" + std::to_string(os::process_id()) + '-' + std::to_string(os::random_word());
    for (const Group& group : worker.groups_) {
      Served& served = served_.emplace_back();
      served.main.emplace(run_, group.state_, *group.state_, name_).dispatcher.look_for_retries =
          [this, &served] { look_for_retries(served); };
    }
  }

  WorkerStats run() {
    for (bool busy = true; !run_.stop.stop_requested();) {
      const Duration spin =
          busy || run_.options.spin >= jobs::worker_tick ? run_.options.spin : Duration();
      const bool has_one_queue = served_.size() == 1 && !served_.front().retries;
      busy = std::ranges::any_of(served_,
                                 [&](Served& served) { return step(served, has_one_queue, spin); });
      if (!busy && !has_one_queue) wait(spin);
    }
    unsynced_.sync();
    return run_.stats;
  }

 private:
  struct Served {
    std::optional<Membership> main;
    std::optional<Membership> retries;
    std::optional<std::uint64_t> releases_seen;
  };

  // The first retry counts as a release, so the stream for retries is looked for only after one.
  void look_for_retries(Served& served) {
    if (served.retries || !served.main) return;
    const GroupState& main = served.main->group();
    const std::uint64_t releases = main.view.block().releases.load(seq_cst);  // SYNC(release)
    if (served.releases_seen == releases) return;
    if (auto found = detail::find_retries(main)) {
      served.retries.emplace(run_, std::move(found), main, name_)
          .dispatcher.serve_retries_of(served.main->dispatcher);
      selector_.reset();
    }
    served.releases_seen = releases;
  }

  bool step(Served& served, bool waits, Duration spin) {
    if (served.retries && (served.retries->group().stream->log->is_deleted() ||
                           !served.retries->group().view.exists())) {
      selector_.reset();
      served.retries.reset();
      served.releases_seen.reset();
    }
    look_for_retries(served);
    if (served.retries && served.retries->dispatcher.step(false, {})) return true;
    return served.main && served.main->dispatcher.step(waits, spin);
  }

  void wait(Duration spin) {
    unsynced_.sync();
    const bool is_new = !selector_;
    Selector& selector = is_new ? selector_.emplace() : *selector_;
    Duration block = forever;
    for (Served& served : served_) {
      for (std::optional<Membership>* const one : {&served.main, &served.retries}) {
        if (!*one) continue;
        if (is_new) selector.add((*one)->consumer());
        block = std::min(block, (*one)->dispatcher.time_left());
      }
    }
    selector.wait({block, run_.stop, spin});
  }

  peers::Deferral unsynced_;
  jobs::Run run_;
  std::string name_;
  std::list<Served> served_;  // By priority.
  std::optional<Selector> selector_;
};

Worker::Worker(Group group, Handler handler, WorkerOptions options)
    : Worker(std::vector{std::move(group)}, std::move(handler), std::move(options)) {}

Worker::Worker(std::vector<Group> groups, Handler handler, WorkerOptions options)
    : groups_(std::move(groups)), options_(std::move(options)) {
  if (handler)
    handler_ = [plain = std::move(handler)](const Entry& entry, Job& /*job*/) { plain(entry); };
  check_arguments();
}

void Worker::check_arguments() const {
  require_option(!groups_.empty(), "a worker needs a group");
  require_option(handler_ != nullptr, "a worker needs a handler");
  require_option(options_.max_deliveries >= 1 && options_.max_deliveries <= Entry::max_deliveries,
                 "a worker's max_deliveries must be from 1 to 1,048,575");
  require_option(
      options_.retry_delay >= Duration::zero() && options_.max_retry_delay >= Duration::zero(),
      "a worker's retry delays cannot be negative");
  require_option(options_.lease > Duration::zero(),
                 "a worker's lease must be above zero; leave it out for none");
  require_option(options_.order_by != "",
                 "a worker's order_by must name a field; leave it out for no order");
  group::check_name("consumer", options_.name, limits::consumer_name_bytes);
  for (const Group& group : groups_) {
    const GroupState& of = *group.state_;
    const std::string letters = dead_letter_stream(of, options_);
    group::check_name("dead-letter stream", letters, limits::stream_name_bytes);
    for (const Group& another : groups_) {
      const GroupState& other = *another.state_;
      require_option(other.view.log().peer().store_id() == of.view.log().peer().store_id(),
                     "a worker's groups must be in one store");
      require_option(letters != other.stream->log->name(),
                     "dead letters would be delivered again; choose another stream for them");
      require_option(&another == &group || other.stream->log->name() != of.stream->log->name() ||
                         other.name != of.name,
                     "a worker was given the same group twice");
    }
  }
}

WorkerStats Worker::run(const std::stop_token& stop) const { return Loop(*this, stop).run(); }

}  // namespace shmq
