// shmq_bench: shmq beside the floors and its peers. docs/internals/benchmarks.md has the method.
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <set>

#include <CLI/CLI.hpp>

#include "measures/plan.hpp"
#include "report/report.hpp"

namespace bench {
namespace {

using Patterns = std::vector<std::string>;

struct Options {
  Patterns measures{"*"};
  Patterns peers{"*"};
  Patterns without;
  std::size_t rounds = 0;
  std::string out;
  bool quick = false;
  bool list = false;
};

/// The exit status that tells ctest that this machine cannot run the test.
constexpr int exit_unavailable = 77;

bool matches(const Patterns& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

void require_matches(const Patterns& patterns, const std::set<std::string>& names) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(names, std::bind_front(matches, Patterns{pattern}))) {
      throw std::invalid_argument("nothing matches '" + pattern + "'; --list shows the names");
    }
  }
}

std::vector<Measure> choose(const Options& options) {
  Effort effort = options.quick ? quick_effort : Effort{};
  if (options.rounds != 0) effort.rounds = options.rounds;
  std::vector<Measure> measures = plan(effort);

  std::set<std::string> measure_names;
  std::set<std::string> peer_names;
  for (Measure& measure : measures) {
    measure_names.insert(measure.name);
    for (const Entrant& entrant : measure.entrants) peer_names.insert(entrant.peer);
    std::erase_if(measure.entrants, [&](const Entrant& entrant) {
      return !matches(options.peers, entrant.peer) || matches(options.without, entrant.peer);
    });
  }
  require_matches(options.measures, measure_names);
  require_matches(options.peers, peer_names);
  require_matches(options.without, peer_names);
  std::erase_if(measures, [&](const Measure& measure) {
    return measure.entrants.empty() || !matches(options.measures, measure.name);
  });
  if (measures.empty()) throw std::invalid_argument("none of those peers enters those measures");
  return measures;
}

void list(const std::vector<Measure>& measures) {
  for (const Measure& measure : measures) {
    std::set<std::string> peers;
    for (const Entrant& entrant : measure.entrants) peers.insert(entrant.peer);
    std::cout << measure.name << ": " << measure.title << "\n ";
    for (const std::string& peer : peers) std::cout << ' ' << peer;
    std::cout << '\n';
  }
}

/// Drops each measure when it is done, and with it what its entrants hold.
std::vector<Result> run_all(std::vector<Measure> measures) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  std::vector<Result> results;
  for (Measure& planned : measures) {
    const Measure measure = std::move(planned);
    const Time start = Clock::now();
    results.push_back(run(measure, [&](std::size_t done) {
      const bool finished = done == measure.rounds;
      if (!terminal && !finished) return;
      std::cerr << '[' << results.size() + 1 << '/' << measures.size() << "] " << measure.name
                << ": " << done << '/' << measure.rounds << " rounds, " << std::fixed
                << std::setprecision(1) << seconds(Clock::now() - start) << " s"
                << (finished ? '\n' : '\r');
    }));
  }
  return results;
}

void save(const Report& report, const std::filesystem::path& folder) {
  const auto write = [&](const char* name, void (*writer)(const Report&, std::ostream&)) {
    std::ofstream file(folder / name);
    writer(report, file);
    if (!file.flush()) throw std::runtime_error("cannot write " + (folder / name).string());
  };
  write("results.txt", write_tables);
  write("results.json", write_json);
  std::filesystem::remove(folder / "latency.svg");
  try {
    write_chart(report, folder / "latency.svg");
  } catch (const Unavailable& error) {
    std::cerr << "No chart: " << error.what() << '\n';
  }
  std::cerr << "Results are in " << folder.string() << '\n';
}

bool any_failed(const Result& result) {
  return std::ranges::any_of(
      result.outcomes, [](const Outcome& outcome) { return outcome.status == Status::failed; });
}

int benchmark(const Options& options, const std::string& command) {
  std::vector<Measure> measures = choose(options);
  if (options.list) {
    list(measures);
    return EXIT_SUCCESS;
  }
  two_cpus();
  if (!options.out.empty()) std::filesystem::create_directories(options.out);
  watch_for_interrupts();

  Report report{command, describe_machine(), run_all(std::move(measures))};
  report.levels = summarise(report.results);
  write_tables(report, std::cout);
  if (options.quick) std::cout << "\nA quick run checks the harness. Its figures mean nothing.\n";
  if (!options.out.empty()) save(report, options.out);
  return std::ranges::any_of(report.results, any_failed) ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::Options options;
  CLI::App app("Measures shmq beside the floors and its peers. Names take * and commas.");
  app.add_option("-m,--measure", options.measures, "Run only these measures")->delimiter(',');
  app.add_option("-p,--peer", options.peers, "Run only these peers")->delimiter(',');
  app.add_option("--without", options.without, "Leave out these peers")->delimiter(',');
  app.add_option("-r,--rounds", options.rounds, "Rounds for each entrant")
      ->check(CLI::Range(1, 999));
  app.add_option("-o,--out", options.out, "Folder for results.txt, results.json and latency.svg")
      ->take_last();
  app.add_flag("-q,--quick", options.quick, "Check that everything runs, in a few seconds");
  app.add_flag("-l,--list", options.list, "List the measures and their peers");
  CLI11_PARSE(app, argc, argv);

  std::string command = "shmq_bench";
  for (const char* argument : std::span(argv + 1, argv + argc)) (command += ' ') += argument;
  try {
    return bench::benchmark(options, command);
  } catch (const std::exception& error) {
    std::cerr << "shmq_bench: " << error.what() << '\n';
    const bool unavailable = dynamic_cast<const bench::Unavailable*>(&error) != nullptr;
    return unavailable ? bench::exit_unavailable : EXIT_FAILURE;
  }
}
