#include "report/report.hpp"

#include <fnmatch.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <thread>

#include <nlohmann/json.hpp>

#include "measures/growth.hpp"

namespace bench {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

std::optional<double> figure(const Outcome& outcome, State state, Statistic statistic) {
  const Summary* summary = outcome.in(state);
  if (summary == nullptr) return std::nullopt;
  if (statistic == Statistic::median) return summary->value;
  return statistic == Statistic::p99 ? summary->tail.value().p99 : summary->tail.value().p999;
}

/// The best figure among the entrants that `name` stands for: see Target::against.
std::optional<double> best_figure(const Result& result, std::string_view name, State state,
                                  const Target& target) {
  std::optional<double> best;
  for (const Outcome& outcome : result.outcomes) {
    std::string_view entrant = outcome.entrant;
    if (entrant.ends_with(paced_suffix)) entrant.remove_suffix(paced_suffix.size());
    const bool is_meant = name.ends_with('*') ? entrant.starts_with(name.substr(0, name.size() - 1))
                                              : entrant == name;
    const auto value = is_meant ? figure(outcome, state, target.statistic) : std::nullopt;
    if (value && (!best || (*value < *best) == (target.bound == Bound::at_most))) best = value;
  }
  return best;
}

Verdict judge(const Target& target, const Result& result) {
  Verdict verdict{target, result.name, std::string(target.title)};
  if (result.name != target.measure) verdict.title += ", " + result.name;
  for (const State state : {State::any, State::near, State::far}) {
    if (state != State::any && target.only_in.value_or(state) != state) continue;
    const auto own = best_figure(result, target.entrant, state, target);
    const auto other =
        target.against.empty() ? 1.0 : best_figure(result, target.against, state, target);
    if (own && other) verdict.figures.push_back({state, *own / *other});
  }
  return verdict;
}

/// Three significant digits, or a whole number.
std::string number(double value) {
  std::ostringstream text;
  if (value >= 100) text << std::fixed;
  text << std::setprecision(value >= 100 ? 0 : 3) << value;
  return text.str();
}

const char* name_of(Bound bound) { return bound == Bound::at_most ? "at most" : "at least"; }

/// The first column is aligned left and the others right.
void write_rows(const std::vector<Row>& rows, std::ostream& out) {
  std::vector<int> widths(rows.front().size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), static_cast<int>(row[column].size()));
    }
  }
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      out << "  " << (column == 0 ? std::left : std::right) << std::setw(widths[column])
          << row[column];
    }
    out << '\n';
  }
}

void write_table(const Result& result, std::ostream& out) {
  std::vector<Row> rows{{"", "state", "rounds", "median", "ratio"}};
  for (const State state : {State::any, State::near, State::far}) {
    for (const Outcome& outcome : result.outcomes) {
      const Summary* summary = outcome.in(state);
      if (summary == nullptr) continue;
      const std::optional<double> ratio = result.ratio(*summary);
      Row row{outcome.entrant, name_of(state), std::to_string(summary->rounds),
              number(summary->value), ratio ? number(*ratio) : "-"};
      if (const auto& tail = summary->tail) {
        row.insert(row.end(), {number(tail->p99), number(tail->p999), number(tail->max)});
        rows.front() = {"", "state", "rounds", "p50", "ratio", "p99", "p99.9", "max"};
      }
      rows.push_back(row);
    }
  }
  out << '\n' << result.name << ": " << result.title << " [" << result.unit << "]\n";
  write_rows(rows, out);
  for (const Outcome& outcome : result.outcomes) {
    if (outcome.status != Status::measured) {
      out << "  " << outcome.entrant << ' ' << name_of(outcome.status) << ": " << outcome.reason
          << '\n';
    } else if (outcome.summaries.empty()) {
      out << "  " << outcome.entrant << ": too few rounds stayed in one state\n";
    }
  }
}

Json json_of(const Result& result, const Summary& summary) {
  Json json{{"rounds", summary.rounds}, {"median", summary.value}};
  if (const auto ratio = result.ratio(summary)) json["ratio"] = *ratio;
  if (const auto& tail = summary.tail) {
    json.update({{"samples", tail->samples},
                 {"p99", tail->p99},
                 {"p99.9", tail->p999},
                 {"max", tail->max}});
    for (const auto& [fraction, time] : tail->curve) json["quantiles"].push_back({fraction, time});
  }
  return json;
}

Json json_of(const Result& result, const Outcome& outcome) {
  Json json{{"status", name_of(outcome.status)}};
  if (outcome.status != Status::measured) json["reason"] = outcome.reason;
  for (const Summary& summary : outcome.summaries) {
    json["states"][name_of(summary.state)] = json_of(result, summary);
  }
  for (const Round& round : outcome.rounds) {
    Json entry{{"value", round.value}};
    if (round.probes) entry["probes_ns"] = {round.probes->before, round.probes->after};
    json["rounds"].push_back(entry);
  }
  return json;
}

/// The state in which the most entrants have latencies, if any have.
std::optional<State> state_to_draw(const Result& result) {
  std::optional<State> best;
  std::ptrdiff_t most = 0;
  for (const State state : {State::any, State::near, State::far}) {
    const auto count = std::ranges::count_if(result.outcomes, [state](const Outcome& outcome) {
      return outcome.in(state) != nullptr && outcome.in(state)->tail;
    });
    if (count > most) best = state;
    most = std::max(most, count);
  }
  return best;
}

std::string gnuplot_panel(const Result& result, State state) {
  std::ostringstream plot;
  std::ostringstream data;
  plot << "set title \"" << result.title << " (state: " << name_of(state) << ")\"\nplot";
  int colour = 0;
  for (const Outcome& outcome : result.outcomes) {
    ++colour;
    const Summary* summary = outcome.in(state);
    if (summary == nullptr || !summary->tail) continue;
    plot << " '-' with lines linewidth " << (outcome.entrant.starts_with("shmq") ? 3 : 1.5)
         << " linetype " << colour << " dashtype " << (colour > 8 ? 2 : 1) << " title '"
         << outcome.entrant << "',";
    for (const auto& [fraction, time] : summary->tail->curve) {
      data << 1 / (1 - fraction) << ' ' << time / 1000 << '\n';
    }
    data << "e\n";
  }
  return plot.str() + '\n' + data.str();
}

}  // namespace

const char* Verdict::word() const {
  if (figures.empty()) return "not measured";
  const bool met = std::ranges::all_of(figures, [this](const Figure& one) {
    return target.bound == Bound::at_most ? one.value <= target.limit : one.value >= target.limit;
  });
  return met ? "met" : "not met";
}

std::vector<Verdict> judge(const Report& report) {
  std::vector<Verdict> verdicts;
  for (const Target& target : targets) {
    for (const Result& result : report.results) {
      if (fnmatch(std::string(target.measure).c_str(), result.name.c_str(), 0) == 0)
        verdicts.push_back(judge(target, result));
    }
  }
  for (const Result& result : report.results) {
    if (!result.name.starts_with(growth_prefix)) continue;
    verdicts.push_back(
        judge({result.title, result.name, "large", "small", Bound::at_most, 2}, result));
  }
  return verdicts;
}

std::string describe_machine() {
  std::string processor = "unknown processor";
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) processor = line.substr(line.find(':') + 2);
  }
  utsname system{};
  checked(uname(&system), "uname");
  return processor + ", " + std::to_string(std::thread::hardware_concurrency()) + " CPUs, Linux " +
         system.release + ", " SHMQ_BENCH_BUILD;
}

void write_tables(const Report& report, std::ostream& out) {
  out << report.command << '\n' << report.machine << '\n';
  for (const Level& level : report.levels) {
    out << "State " << name_of(level.state) << ": the floor's round trip takes "
        << number(level.probe_nanoseconds) << " ns\n";
  }
  for (const Result& result : report.results) write_table(result, out);

  std::vector<Row> rows{{"", "target", "measured", "verdict"}};
  for (const Verdict& verdict : judge(report)) {
    std::string figures;
    for (const auto& [state, value] : verdict.figures) {
      figures += (figures.empty() ? "" : ", ") + number(value);
      if (state != State::any) figures += std::string(" ") + name_of(state);
    }
    const Target& target = verdict.target;
    rows.push_back({verdict.title, name_of(target.bound) + (' ' + number(target.limit)), figures,
                    verdict.word()});
  }
  if (rows.size() == 1) return;
  out << "\nTargets\n";
  write_rows(rows, out);
}

void write_json(const Report& report, std::ostream& out) {
  Json json{{"command", report.command}, {"machine", report.machine}};
  for (const Level& level : report.levels) {
    json["floor_ns"][name_of(level.state)] = level.probe_nanoseconds;
  }
  for (const Result& result : report.results) {
    Json measure{{"title", result.title}, {"unit", result.unit}};
    for (const Outcome& outcome : result.outcomes) {
      measure["entrants"][outcome.entrant] = json_of(result, outcome);
    }
    json["measures"][result.name] = measure;
  }
  for (const Verdict& verdict : judge(report)) {
    const Target& target = verdict.target;
    Json entry{{"title", verdict.title},
               {"measure", verdict.measure},
               {"bound", name_of(target.bound)},
               {"limit", target.limit},
               {"verdict", verdict.word()}};
    for (const auto& [state, value] : verdict.figures) entry["measured"][name_of(state)] = value;
    json["targets"].push_back(entry);
  }
  out << json.dump(1, ' ', false, Json::error_handler_t::replace) << '\n';
}

void write_chart(const Report& report, const std::filesystem::path& path) {
  std::string panels;
  int count = 0;
  for (const Result& result : report.results) {
    if (const std::optional<State> state = state_to_draw(result)) {
      panels += gnuplot_panel(result, *state);
      ++count;
    }
  }
  if (count == 0) throw Unavailable("no latencies were measured");

  const Scratch scratch;
  std::ofstream(scratch / "chart.gp")
      << "set terminal svg size 900," << 400 * count << " noenhanced background 'white'\n"
      << "set output '" << scratch / "chart.svg"
      << "'\n"
      << "set logscale xy; set grid; set key outside; set rmargin 30; set xrange [1:1e5]\n"
      << "set xlabel 'percentile'; set ylabel 'microseconds'\n"
      << "set xtics ('0' 1, '50' 2, '90' 10, '99' 100, '99.9' 1e3, '99.99' 1e4, '99.999' 1e5)\n"
      << "set multiplot layout " << count << ",1\n"
      << panels << "unset multiplot\n";
  Program({"gnuplot", scratch / "chart.gp"}, scratch / "log").finish();
  std::filesystem::copy_file(scratch / "chart.svg", path,
                             std::filesystem::copy_options::overwrite_existing);
}

}  // namespace bench
