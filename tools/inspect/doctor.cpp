// `shmq doctor`.
#include <unistd.h>

#include <algorithm>
#include <array>

#include <shmq/maintenance.hpp>

#include "console/input.hpp"
#include "inspect/common.hpp"

namespace shmq::inspect {
namespace {

using Findings = std::vector<Finding>;

std::string_view severity_word(Finding::Severity severity) {
  return std::array{"note", "warning", "fault"}.at(static_cast<std::size_t>(severity));
}

bool is_fault(const Finding& finding) { return finding.severity == Finding::Severity::fault; }
bool is_repairable(const Finding& finding) { return finding.repair != Finding::Repair::none; }
bool loses_something(const Finding& finding) { return !finding.loss.empty(); }

commands::Reply report_reply(const Observer& observer, const Findings& findings) {
  constexpr std::array repairs{"", "adopt", "salvage", "set_aside", "remove", "set_mode"};
  const auto or_null = [](std::string_view text) {
    return text.empty() ? commands::Reply() : word_reply(text);
  };
  commands::Array replies;
  for (const Finding& finding : findings) {
    commands::Map map;
    map.add("severity", word_reply(severity_word(finding.severity)));
    map.add("file", or_null(finding.file));
    map.add("problem", finding.problem);
    map.add("remedy", or_null(finding.remedy));
    map.add("repair", or_null(repairs.at(static_cast<std::size_t>(finding.repair))));
    map.add("loss", or_null(finding.loss));
    replies.emplace_back(std::move(map));
  }
  commands::Map map;
  map.add("store", observer.path().native());
  map.add("status", word_reply(std::ranges::any_of(findings, is_fault) ? "unhealthy" : "healthy"));
  map.add("findings", std::move(replies));
  return map;
}

std::string report_text(const Observer& observer, const Findings& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text.append(severity_word(finding.severity)).append(": ");
    if (!finding.file.empty()) text.append(shown(finding.file)).append(": ");
    text.append(printable(finding.problem)) += '\n';
    if (!finding.remedy.empty())
      text.append("  remedy: ").append(printable(finding.remedy)) += '\n';
    if (loses_something(finding))
      text.append("  a repair would lose: ").append(printable(finding.loss)) += '\n';
  }
  const auto faults = static_cast<std::uint64_t>(std::ranges::count_if(findings, is_fault));
  return text + shown(observer.path().native()) +
         (faults == 0 ? " is healthy.\n" : " has " + counted(faults, "fault.\n", "faults.\n"));
}

// A full key is how a writer is made to wait for its consumers, so that alone is no fault.
void check_flow(const KeyView& key, Findings& findings) {
  using Severity = Finding::Severity;
  const std::string title = std::string(word_for(key.type)) + ' ' + in_quotes(key.name);
  if (key.refusal != Refusal::none) {
    const Explanation explanation = explain_refusal(key);
    findings.push_back({key.refusal == Refusal::full ? Severity::warning : Severity::fault,
                        key.file, title + " refuses adds. " + explanation.problem,
                        explanation.remedy});
  } else if (key.refused != 0) {
    findings.push_back(
        {Severity::note, key.file,
         title + " has refused " + counted(key.refused, "add", "adds") + " since it was created"});
  }
  for (const GroupView& group : key.groups) {
    const std::string losses = explain_losses(group);
    if (losses.empty()) continue;
    findings.push_back({group.overrun != 0 ? Severity::warning : Severity::note, key.file,
                        "group " + in_quotes(group.name) + " of " + title + " has " + losses});
  }
}

Findings check_and_report(const Observer& observer, console::Format format) {
  Findings findings = observer.check();
  for (const KeyView& key : observer.logs(Detail::groups)) check_flow(key, findings);
  console::print(stdout, format == console::Format::json
                             ? console::format_json(report_reply(observer, findings))
                             : report_text(observer, findings));
  return findings;
}

void confirm_loss() {
  if (::isatty(STDIN_FILENO) == 1) {
    console::print(stderr, "Repair, and lose what is listed above? [y/N] ");
    const std::optional<console::Line> answer = console::Input([] {}).read_line();
    if (answer && (answer->text == "y" || answer->text == "Y" || answer->text == "yes")) return;
  }
  throw std::runtime_error(
      "nothing was repaired, since something would be lost; to accept that, add --yes");
}

}  // namespace

console::ExitStatus run_doctor(console::Options& options) {
  bool repairs = false;
  bool is_confirmed = false;
  const console::Syntax syntax{
      .usage = "[STORE]",
      .description =
          "Checks every file of a store, which may be in use, and its surroundings. Exits with 0 "
          "if\n"
          "it is healthy, and else with 1 and the remedies. It writes only with --repair, which\n"
          "first says what would be lost, and keeps each damaged file as NAME.damaged.",
      .operands = {store_operand(options)},
      .options = {{"--repair", "", "Repair what can be; stop the store's processes first",
                   [&](Word) { repairs = true; }},
                  {"-y,--yes", "", "Accept the losses without being asked",
                   [&](Word) { is_confirmed = true; }}}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  const Observer observer = Observer::open(options.store);
  Findings findings = check_and_report(observer, options.format);
  const bool is_text = options.format == console::Format::text;
  if (std::ranges::any_of(findings, is_repairable)) {
    if (repairs) {
      if (!is_confirmed && std::ranges::any_of(findings, loses_something)) confirm_loss();
      repair_store(options.store, findings);
      if (is_text) console::print(stdout, "\nRepaired. Checking again:\n");
      findings = check_and_report(observer, options.format);
    } else if (is_text) {
      console::print(stdout, "To repair it, run this again with --repair.\n");
    }
  }
  return std::ranges::any_of(findings, is_fault) ? console::ExitStatus::failure
                                                 : console::ExitStatus::success;
}

}  // namespace shmq::inspect
