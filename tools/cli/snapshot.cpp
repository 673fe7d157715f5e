// `shmq snapshot`. docs/disks.md describes it.
#include <unistd.h>

#include <ctime>
#include <stdexcept>

#include <shmq/snapshot.hpp>

#include "cli/stop_signals.hpp"
#include "cli/subcommands.hpp"
#include "commands/arguments.hpp"
#include "inspect/text.hpp"

namespace shmq::cli {
namespace {

enum class SnapshotAction : std::uint8_t { save, load, check };

SnapshotAction parse_snapshot_action(const std::string& word) {
  if (commands::is_keyword(word, "save")) return SnapshotAction::save;
  if (commands::is_keyword(word, "load")) return SnapshotAction::load;
  if (commands::is_keyword(word, "check")) return SnapshotAction::check;
  throw std::invalid_argument("expected save, load or check");
}

// One line on standard error, if that is a terminal. It is wiped at the end.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (!shown_.empty()) std::fprintf(stderr, "\r%*s\r", static_cast<int>(width), "");
  }

  void show(const SnapshotProgress& progress) {
    constexpr auto verbs = std::to_array({"Saving", "Checking", "Loading"});
    constexpr std::size_t cells = 20;
    if (!is_terminal_) return;
    const std::uint64_t percent = progress.total == 0 ? 100 : progress.done * 100 / progress.total;
    std::string bar(percent * cells / 100, '#');
    bar.resize(cells, '.');
    std::string line = std::string(verbs.at(static_cast<std::size_t>(progress.phase))) + " [" +
                       bar + "] " + std::to_string(percent) + '%';
    line.resize(width, ' ');
    if (line != shown_) std::fprintf(stderr, "\r%s", line.c_str());
    shown_ = std::move(line);
  }

 private:
  static constexpr std::size_t width = 36;

  bool is_terminal_ = isatty(STDERR_FILENO) == 1;
  std::string shown_;
};

// A signal ends it by an exception, so that a load clears up what it has half built.
SnapshotSummary carry_out(SnapshotAction action, const std::string& store, const std::string& file,
                          SnapshotOptions how) {
  StopSignals signals;
  ProgressLine line;
  how.progress = [&](const SnapshotProgress& progress) {
    if (signals.source().stop_requested()) {
      throw std::runtime_error(progress.phase == SnapshotProgress::Phase::loading
                                   ? "interrupted; some keys may have been loaded, each whole"
                                   : "interrupted; nothing was changed");
    }
    line.show(progress);
  };
  try {
    if (action == SnapshotAction::save) return save_snapshot(store, file, how);
    if (action == SnapshotAction::load) return load_snapshot(store, file, how);
    return check_snapshot(file, how);
  } catch (const Error& error) {
    if (error.code() != std::errc::file_exists || how.replace) throw;
    throw std::runtime_error(error.what() + std::string("; to overwrite, add --replace"));
  }
}

commands::Reply snapshot_reply(const SnapshotSummary& summary) {
  commands::Map map;
  map.add("saved_at_ms", commands::Integer{summary.saved_at.time_since_epoch().count()});
  map.add("bytes", commands::count_reply(summary.bytes));
  map.add("streams", commands::count_reply(summary.streams));
  map.add("entries", commands::count_reply(summary.entries));
  map.add("lists", commands::count_reply(summary.lists));
  map.add("elements", commands::count_reply(summary.elements));
  map.add("strings", commands::count_reply(summary.strings));
  map.add("expired", commands::count_reply(summary.expired));
  return map;
}

std::string snapshot_text(SnapshotAction action, const SnapshotSummary& summary) {
  using common::counted;
  constexpr auto verbs = std::to_array({"Saved ", "Loaded ", "It is intact, with "});
  std::string text =
      verbs.at(static_cast<std::size_t>(action)) + counted(summary.streams, "stream", "streams") +
      " (" + counted(summary.entries, "entry", "entries") + "), " +
      counted(summary.lists, "list", "lists") + " (" +
      counted(summary.elements, "element", "elements") + ") and " +
      counted(summary.strings, "string", "strings") + ": " + inspect::size_text(summary.bytes);
  if (action != SnapshotAction::save) {
    const std::time_t seconds = summary.saved_at.time_since_epoch() / std::chrono::seconds(1);
    std::tm parts{};
    std::array<char, 64> date{};
    std::strftime(date.data(), date.size(), ", saved %F %T UTC", gmtime_r(&seconds, &parts));
    text += date.data();
  }
  if (summary.expired != 0) {
    text += "\nOf those, " + counted(summary.expired, "key has", "keys have") + " expired since";
  }
  return text + '\n';
}

}  // namespace

console::ExitStatus run_snapshot(console::Options& options) {
  SnapshotAction action{};
  std::string file;
  SnapshotOptions how;
  const console::Syntax syntax{
      .usage = "save|load|check FILE",
      .description =
          "Saves every key of a store in a file, without stopping its users; loads such a file "
          "into a store,\n"
          "of this or a later version of shmq; or only checks one.",
      .operands = {{"ACTION", "", "save, load or check",
                    [&](const std::string& word) { action = parse_snapshot_action(word); }},
                   {"FILE", "", "A regular file",
                    [&](const std::string& word) {
                      if (word == "-") throw std::invalid_argument("expected a file, not a pipe");
                      file = word;
                    }}},
      .options = {{"--replace", "", "Let save overwrite the file, and load overwrite keys",
                   [&](const std::string&) { how.replace = true; }}}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  how.store = options.store_options;
  const SnapshotSummary summary = carry_out(action, options.store, file, how);
  console::print(stdout, options.format == console::Format::json
                             ? console::format_json(snapshot_reply(summary))
                             : snapshot_text(action, summary));
  return console::ExitStatus::success;
}

}  // namespace shmq::cli
