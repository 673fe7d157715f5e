// `shmq work`: a Worker whose handler is a program.
#include <algorithm>
#include <exception>
#include <stdexcept>
#include <utility>

#include <shmq/shmq.hpp>

#include "cli/program.hpp"
#include "cli/stop_signals.hpp"
#include "cli/subcommands.hpp"
#include "commands/entries.hpp"
#include "common/text.hpp"
#include "console/quantities.hpp"

namespace shmq::cli {
namespace {

using commands::Bulk;
using commands::Integer;

struct WorkRequest {
  std::string stream;
  std::string group;
  std::vector<std::string> program;
  WorkerOptions worker;
  Duration timeout = forever;
};

console::Syntax syntax_for(WorkRequest& request) {
  using Word = const std::string&;
  WorkerOptions& worker = request.worker;
  return {
      .usage = "STREAM GROUP -- PROGRAM [ARGS...]",
      .description =
          "Runs PROGRAM for each entry, with the entry as one line of JSON on standard input, and\n"
          "acknowledges the entry if it exits with 0. Otherwise the entry is tried again, and in\n"
          "the end moves to a dead-letter stream. SIGINT or SIGTERM finishes the entry in hand.\n"
          "A TIME is a number and a unit, such as 250ms, 1.5s, 5m, 2h or 1d.",
      .operands = {{"STREAM", "", "Created if absent", [&](Word word) { request.stream = word; }},
                   {"GROUP", "", "Created if absent, at the oldest entry",
                    [&](Word word) { request.group = word; }}},
      .options =
          {{"--name", "NAME", "The consumer's name (a new one each run)",
            [&](Word word) { worker.name = word; }},
           {"--max-deliveries", "N", "Tries before an entry becomes a dead letter (20)",
            [&](Word word) {
              worker.max_deliveries =
                  static_cast<std::uint32_t>(console::parse_number(word, 1, Entry::max_deliveries));
            }},
           {"--retry-delay", "TIME", "The wait after a first failure, which doubles (250ms)",
            [&](Word word) { worker.retry_delay = console::parse_duration(word); }},
           {"--max-retry-delay", "TIME", "The longest such wait (1m, or the first if longer)",
            [&](Word word) { worker.max_retry_delay = console::parse_duration(word); }},
           {"--lease", "TIME", "Take entries that living consumers have had this long (never)",
            [&](Word word) {
              worker.lease = console::parse_duration(word);
              if (worker.lease != Duration::zero()) return;
              throw std::invalid_argument("must be above zero; leave it out for none");
            }},
           {"--timeout", "TIME", "End a program that has run this long, as a failure (never)",
            [&](Word word) {
              request.timeout = console::parse_duration(word);
              if (request.timeout != Duration::zero()) return;
              throw std::invalid_argument("must be above zero; leave it out for none");
            }},
           {"--order-by", "FIELD", "Run entries with the same value there one at a time, in order",
            [&](Word word) {
              if (word.empty()) throw std::invalid_argument("expected the name of a field");
              worker.order_by = word;
            }},
           {"--dead-letter-stream", "STREAM", "Where dead letters go (STREAM:GROUP:dead)",
            [&](Word word) { worker.dead_letter_stream = word; }}},
      .program = &request.program};
}

std::string entry_line(const WorkRequest& request, const Entry& entry) {
  commands::Map map;
  map.add("stream", request.stream);
  map.add("group", request.group);
  map.add("id", to_string(entry.id()));
  map.add("deliveries", Integer{entry.deliveries()});
  map.add("fields", commands::field_pairs(entry));
  return console::format_json(std::move(map));
}

struct Wording {
  std::string_view name;
  std::string_view text;
};

Wording wording_of(WorkerEvent::Kind kind) {
  using enum WorkerEvent::Kind;
  switch (kind) {
    case failed:
      return {"failed", "failed and will be tried again"};
    case dead_lettered:
      return {"dead-lettered", "is now a dead letter"};
    case stuck:
      return {"stuck", "stays pending, since the dead-letter stream refused it"};
    case moved:
      return {"moved", "was no longer this worker's when the program ended"};
    case gone:
      return {"gone", "was trimmed or deleted while it was pending"};
    case missed:
      return {"missed", "overwritten, trimmed or deleted before the group could read them"};
    case dropped:
      return {"dropped", "overwritten while they were pending"};
    case postponed:
      return {"postponed", "failed while this worker was stopping, which does not count"};
    case expired:
      return {"expired", "was a request that had timed out, and was not run"};
  }
  return {};
}

// For an event that has a count and no ID.
std::string loss_line(const Wording& wording, std::uint64_t count, console::Format format) {
  if (format == console::Format::text) {
    return "shmq work: entries " + std::string(wording.text) + ": " + std::to_string(count) + '\n';
  }
  commands::Map map;
  map.add("event", Bulk(wording.name));
  map.add("count", commands::count_reply(count));
  return console::format_json(std::move(map));
}

std::string event_line(const WorkerEvent& event, console::Format format) {
  const Wording wording = wording_of(event.kind);
  if (event.kind == WorkerEvent::Kind::missed || event.kind == WorkerEvent::Kind::dropped) {
    return loss_line(wording, event.count, format);
  }
  if (format == console::Format::text) {
    return "shmq work: " + to_string(event.id) + " (delivery " + std::to_string(event.deliveries) +
           ") " + std::string(wording.text) + (event.error.empty() ? "" : ": ") +
           common::printable(event.error) + '\n';
  }
  commands::Map map;
  map.add("event", Bulk(wording.name));
  map.add("id", to_string(event.id));
  map.add("deliveries", Integer{event.deliveries});
  map.add("reason", Bulk(event.error));
  return console::format_json(std::move(map));
}

}  // namespace

console::ExitStatus run_work(console::Options& options) {
  constexpr Duration not_given(-1);
  WorkRequest request;
  const Duration usual_longest = std::exchange(request.worker.max_retry_delay, not_given);
  if (const auto status = console::parse_subcommand(syntax_for(request), options)) return *status;
  if (request.worker.max_retry_delay == not_given) {
    request.worker.max_retry_delay = std::max(usual_longest, request.worker.retry_delay);
  }

  Program program(request.program);
  StopSignals signals;
  const Group group =
      Store::open(options.store, options.store_options).stream(request.stream).group(request.group);
  std::exception_ptr not_started;
  const auto handle = [&](const Entry& entry, Job& job) {
    std::optional<Program::Failure> failure;
    try {
      failure = program.run(entry_line(request, entry), request.timeout);
    } catch (const std::exception&) {
      not_started = std::current_exception();
      signals.source().request_stop();
      return job.retry_after({});  // The entry is not to blame.
    }
    if (!failure) return;
    // A service manager signals all of a service's processes, and this one's signal may come
    // second.
    if (failure->was_told_to_stop) wait_for(job.stop_token(), std::chrono::milliseconds(200));
    throw std::runtime_error(failure->text);
  };
  request.worker.on_event = [&](const WorkerEvent& event) {
    if (!not_started) console::print(stderr, event_line(event, options.format));
  };
  Worker(group, handle, request.worker).run(signals.source().get_token());
  if (not_started) std::rethrow_exception(not_started);
  return console::ExitStatus::success;
}

}  // namespace shmq::cli
