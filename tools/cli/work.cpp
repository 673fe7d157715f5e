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

struct Job {
  std::string stream;
  std::string group;
  std::vector<std::string> program;
  WorkerOptions worker;
};

console::Syntax syntax_for(Job& job) {
  using Word = const std::string&;
  WorkerOptions& worker = job.worker;
  return {
      .usage = "STREAM GROUP -- PROGRAM [ARGS...]",
      .description =
          "Runs PROGRAM for each entry, with the entry as one line of JSON on standard input, and\n"
          "acknowledges the entry if it exits with 0. Otherwise the entry is tried again, and in\n"
          "the end moves to a dead-letter stream. SIGINT or SIGTERM finishes the entry in hand.\n"
          "A TIME is a number and a unit, such as 250ms, 1.5s, 5m, 2h or 1d.",
      .operands = {{"STREAM", "", "Created if absent", [&](Word word) { job.stream = word; }},
                   {"GROUP", "", "Created if absent, at the oldest entry",
                    [&](Word word) { job.group = word; }}},
      .options = {{"--name", "NAME", "The consumer's name (a new one each run)",
                   [&](Word word) { worker.name = word; }},
                  {"--max-deliveries", "N", "Tries before an entry becomes a dead letter (5)",
                   [&](Word word) {
                     worker.max_deliveries = static_cast<std::uint32_t>(
                         console::parse_number(word, 1, Entry::max_deliveries));
                   }},
                  {"--retry-delay", "TIME", "The wait after a first failure, which doubles (250ms)",
                   [&](Word word) { worker.retry_delay = console::parse_duration(word); }},
                  {"--max-retry-delay", "TIME",
                   "The longest such wait (1m, or the first if longer)",
                   [&](Word word) { worker.max_retry_delay = console::parse_duration(word); }},
                  {"--lease", "TIME",
                   "Take entries that living consumers have had this long (never)",
                   [&](Word word) {
                     worker.lease = console::parse_duration(word);
                     if (worker.lease != Duration::zero()) return;
                     throw std::invalid_argument("must be above zero; leave it out for none");
                   }},
                  {"--dead-letter-stream", "STREAM", "Where dead letters go (STREAM:GROUP:dead)",
                   [&](Word word) { worker.dead_letter_stream = word; }}},
      .program = &job.program};
}

std::string entry_line(const Job& job, const Entry& entry) {
  commands::Map map;
  map.add("stream", job.stream);
  map.add("group", job.group);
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
  Job job;
  const Duration usual_longest = std::exchange(job.worker.max_retry_delay, not_given);
  if (const auto status = console::parse_subcommand(syntax_for(job), options)) return *status;
  if (job.worker.max_retry_delay == not_given) {
    job.worker.max_retry_delay = std::max(usual_longest, job.worker.retry_delay);
  }

  Program program(job.program);
  StopSignals signals;
  const Group group =
      Store::open(options.store, options.store_options).stream(job.stream).group(job.group);
  std::exception_ptr not_started;
  const auto handle = [&](const Entry& entry) {
    std::optional<std::string> failure;
    try {
      failure = program.run(entry_line(job, entry));
    } catch (const std::exception&) {
      // The entry is not to blame. Once it is released, this worker can no longer acknowledge it.
      not_started = std::current_exception();
      signals.source().request_stop();
      group.release(std::array{entry.id()}, {.blame = Blame::none});
    }
    if (failure) throw std::runtime_error(*failure);
  };
  job.worker.on_event = [&](const WorkerEvent& event) {
    if (!not_started) console::print(stderr, event_line(event, options.format));
  };
  Worker(group, handle, job.worker).run(signals.source().get_token());
  if (not_started) std::rethrow_exception(not_started);
  return console::ExitStatus::success;
}

}  // namespace shmq::cli
