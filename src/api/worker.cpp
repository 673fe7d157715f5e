#include <shmq/worker.hpp>

#include <map>

#include "api/key_logs.hpp"
#include "api/source.hpp"
#include "durability/sync_policy.hpp"
#include "group/dead_letter.hpp"
#include "group/round.hpp"
#include "log/sync.hpp"
#include "os/failure.hpp"
#include "os/process.hpp"

namespace shmq {
namespace {

using std::chrono::milliseconds;
using Kind = WorkerEvent::Kind;

constexpr std::size_t longest_error = 4096;

milliseconds in_ms(Duration time) {
  return std::chrono::ceil<milliseconds>(std::min(time, forever / 2));
}

// Empty if the handler returned.
std::optional<std::string> try_handler(const Worker::Handler& handler, const Entry& entry) {
  try {
    handler(entry);
    return std::nullopt;
  } catch (const std::exception& error) {
    return std::string(std::string_view(error.what()).substr(0, longest_error));
  } catch (...) {
    if (!std::current_exception()) throw;  // The thread is being cancelled.
    return "the handler threw something that is not a std::exception";
  }
}

const char* why_unfinished(const group::View& view, group::Owner last, group::Owner ours) {
  if (last == view.nobody(format::Why::released)) return "its last consumer released it";
  if (last == view.nobody(format::Why::failed)) return "its last handler threw";
  if (format::is_nobody(last) || last == ours) return "its last consumer died or left";
  return "its last consumer's lease ran out";
}

// One call of Worker::run().
class Shift {
 public:
  Shift(const detail::GroupState& of, Consumer& consumer, detail::ConsumerState& state,
        const Worker::Handler& handler, const WorkerOptions& options)
      : of_(of),
        consumer_(consumer),
        state_(state),
        handler_(handler),
        options_(options),
        round_(of.view, state.member,
               {options.max_deliveries, in_ms(options.lease), in_ms(options.max_retry_delay)}) {}

  WorkerStats run(const std::stop_token& stop) {
    group::dismiss_departed(of_.view);
    while (!stop.stop_requested() && run_errand()) {
    }
    // Old entries and new ones take turns, so that neither kind can starve the other.
    for (bool busy = true; !stop.stop_requested();) {
      group::patrol(of_.view, os::wall_ms());
      if (round_.is_due(os::wall_ms())) run_errand();
      if (stop.stop_requested()) break;
      // One at a time: a batch would count as delivered, and be held, before its turn had come.
      const Batch batch = consumer_.read(
          {.count = 1,
           .block = std::min(group::worker_tick, round_.time_left(os::wall_ms())),
           .stop = stop,
           .spin = busy || options_.spin >= group::worker_tick ? options_.spin : Duration()});
      report_loss(stats_.missed, Kind::missed, batch.missed());
      report_loss(stats_.dropped, Kind::dropped, group::take_drops_to_report(of_.view));
      busy = !batch.empty();
      if (busy) handle(batch.front());
    }
    return stats_;
  }

 private:
  // False at the end of a round.
  bool run_errand() {
    state_.stream().check_usable();
    state_.member.grant.entries = {};  // Their buffer is about to be reused.
    detail::BatchBuffer& buffer = state_.free_buffer();
    std::optional<group::Errand> errand;
    const Batch batch = buffer.lend([&] {
      errand = round_.next(buffer.pin(), buffer.entries());
      return std::uint64_t{0};
    });
    if (!errand) return false;
    durability::make_durable(state_.log());
    const group::Cell& before = errand->take.before;
    const auto stuck = stuck_.extract(errand->id);
    if (batch.empty()) {
      report(stats_.gone, {Kind::gone, errand->id, before.deliveries, {}});
    } else if (before.deliveries < options_.max_deliveries) {
      handle(batch.front());
    } else if (const std::error_code refusal =
                   give_up(batch.front(),
                           stuck ? stuck.mapped()
                                 : why_unfinished(of_.view, before.owner, state_.member.owner))) {
      round_.hold_back_letters(refusal == Errc::too_large);
    }
    return true;
  }

  void handle(const Entry& entry) {
    const std::optional<std::string> error = try_handler(handler_, entry);
    if (error && entry.deliveries() >= options_.max_deliveries) {
      give_up(entry, *error);
    } else if (!error && consumer_.ack(entry.id())) {
      ++stats_.acknowledged;
    } else if (error && round_.put_back(entry.id(), retry_time(entry.deliveries()))) {
      durability::make_durable(state_.log());
      report(stats_.failed, {Kind::failed, entry.id(), entry.deliveries(), *error});
    } else {
      report(stats_.moved, {Kind::moved, entry.id(), entry.deliveries(), error.value_or("")});
    }
  }

  [[nodiscard]] std::uint64_t retry_time(std::uint32_t deliveries) const {
    const milliseconds longest = in_ms(options_.max_retry_delay);
    milliseconds delay = in_ms(options_.retry_delay);
    if (delay == milliseconds::zero()) return os::wall_ms();
    for (std::uint32_t failure = 1; failure < deliveries && delay < longest; ++failure) delay *= 2;
    // The present millisecond is partly over.
    return os::wall_ms() + 1 + static_cast<std::uint64_t>(std::min(delay, longest).count());
  }

  // Returns why the dead-letter stream refused the entry, if it did.
  std::error_code give_up(const Entry& entry, const std::string& error) {
    WorkerEvent event{Kind::dead_lettered, entry.id(), entry.deliveries(), error};
    try {
      if (!add_dead_letter(entry, error)) event.kind = Kind::moved;
    } catch (const Error& refusal) {
      state_.stream().check_usable();
      of_.view.check();
      stuck_[entry.id()] = error;
      report(stats_.stuck, {Kind::stuck, entry.id(), entry.deliveries(), refusal.what()});
      return refusal.code();
    }
    report(event.kind == Kind::moved ? stats_.moved : stats_.dead_lettered, event);
    return {};
  }

  bool add_dead_letter(const Entry& entry, std::string_view error) {
    const std::string id = to_string(entry.id());
    const std::string deliveries = std::to_string(entry.deliveries());
    std::vector<Field> fields{{"dead.stream", state_.log().name()},
                              {"dead.group", of_.name},
                              {"dead.id", id},
                              {"dead.deliveries", deliveries},
                              {"dead.error", error}};
    for (const Field& field : entry) fields.push_back(field);
    const auto destination = detail::ensure_log(of_.stream->store, format::FileKind::stream,
                                                *options_.dead_letter_stream, {});
    return group::move_to_dead_letters(of_.view, state_.member, entry.id(), *destination->log,
                                       fields);
  }

  void report(std::uint64_t& total, const WorkerEvent& event) const {
    total += event.count;
    if (options_.on_event) options_.on_event(event);
  }

  void report_loss(std::uint64_t& total, Kind kind, std::uint64_t count) const {
    if (count != 0) report(total, {kind, {}, 0, {}, count});
  }

  const detail::GroupState& of_;
  Consumer& consumer_;
  detail::ConsumerState& state_;
  const Worker::Handler& handler_;
  const WorkerOptions& options_;
  group::Round round_;
  std::map<Id, std::string> stuck_;  // The errors of dead letters that could not be added yet.
  WorkerStats stats_;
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
  struct Leave {
    const detail::ConsumerState& state;
    ~Leave() {
      state.view.log().peer().do_housekeeping(
          [this] { group::leave(state.view, state.member.owner); });
    }
  } const leave{*state};
  Consumer consumer(state);
  return Shift(of, consumer, *state, handler_, options_).run(stop);
}

}  // namespace shmq
