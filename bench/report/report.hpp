// A finished run as text, JSON and a chart.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <vector>

#include "core/measure.hpp"
#include "report/targets.hpp"

namespace bench {

struct Report {
  std::string command;
  std::string machine;
  std::vector<Result> results{};
  std::vector<Level> levels{};
};

/// A target's figure in each state that has one.
struct Verdict {
  struct Figure {
    State state = State::any;
    double value = 0;
  };

  Target target;
  std::string measure;
  std::string title;
  std::vector<Figure> figures{};

  /// "met" only if it is met in every state.
  [[nodiscard]] const char* word() const;
};

/// For the targets whose measure was run.
std::vector<Verdict> judge(const Report& report);

/// Processor, kernel and compiler.
std::string describe_machine();

void write_tables(const Report& report, std::ostream& out);
void write_json(const Report& report, std::ostream& out);
/// Draws the latency percentiles as SVG with gnuplot. Throws Unavailable if that is not installed
/// or there are no latencies.
void write_chart(const Report& report, const std::filesystem::path& path);

}  // namespace bench
