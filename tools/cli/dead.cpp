// `shmq dead`: a group's dead letters.
#include <set>
#include <stdexcept>

#include <shmq/shmq.hpp>

#include "cli/subcommands.hpp"
#include "commands/arguments.hpp"
#include "commands/entries.hpp"
#include "inspect/common.hpp"

namespace shmq::cli {
namespace {

enum class DeadAction : std::uint8_t { list, retry, drop };

struct DeadRequest {
  DeadAction action{};
  std::string stream;
  std::string group;
  std::vector<Id> ids;  // Empty for all.
  std::optional<std::string> letters;
};

DeadAction parse_dead_action(const std::string& word) {
  if (commands::is_keyword(word, "list")) return DeadAction::list;
  if (commands::is_keyword(word, "retry")) return DeadAction::retry;
  if (commands::is_keyword(word, "drop")) return DeadAction::drop;
  throw std::invalid_argument("expected list, retry or drop");
}

console::Syntax syntax_for(DeadRequest& request) {
  using inspect::Word;
  const auto take_id = [&](Word word) {
    const std::optional<Id> id = Id::parse(word);
    if (!id)
      throw std::invalid_argument(
          "expected an ID such as 1700000000000-0, as `dead list` prints it");
    request.ids.push_back(*id);
  };
  return {.usage = "list|retry|drop STREAM GROUP [ID...]",
          .description =
              "Lists the entries that a group's workers have given up on, hands them back to those "
              "workers\n"
              "alone, or removes them. With no ID it takes all of them.",
          .operands = {{"ACTION", "", "list, retry or drop",
                        [&](Word word) { request.action = parse_dead_action(word); }},
                       {"STREAM", "", "The stream that the workers read",
                        [&](Word word) { request.stream = word; }},
                       {"GROUP", "", "Their group", [&](Word word) { request.group = word; }},
                       {"ID", "", "The ID that an entry had in STREAM", take_id, true, true}},
          .options = {{"--dead-letter-stream", "STREAM",
                       "As the workers were given it (STREAM:GROUP:dead)",
                       [&](Word word) { request.letters = word; }}}};
}

// Looks first, so that a mistyped name makes no store.
Group existing_group(const console::Options& options, const DeadRequest& request) {
  const Observer observer = Observer::open(options.store);
  if (request.letters && !observer.key(*request.letters, Detail::sizes))
    inspect::fail_no_key(observer, *request.letters);
  const std::optional<Stream> stream =
      Store::open(options.store, options.store_options).find_stream(request.stream);
  if (!stream) inspect::fail_no_key(observer, request.stream);
  std::optional<Group> group = stream->find_group(request.group);
  if (!group)
    throw std::runtime_error("the stream " + inspect::in_quotes(request.stream) + " has no group " +
                             inspect::in_quotes(request.group));
  return std::move(*group);
}

std::string letter_line(const Entry& letter, console::Format format) {
  constexpr std::ptrdiff_t envelope_fields = 5;
  if (format == console::Format::json) {
    commands::Array fields = commands::field_pairs(letter);
    fields.erase(fields.begin(), fields.begin() + envelope_fields);
    commands::Map map;
    map.add("id", commands::Bulk(letter["dead.id"]));
    map.add("dead_at_ms", commands::count_reply(letter.id().ms));
    map.add("deliveries", commands::count_reply(std::strtoull(
                              std::string(letter["dead.deliveries"]).c_str(), nullptr, 10)));
    map.add("error", commands::Bulk(letter["dead.error"]));
    map.add("fields", std::move(fields));
    return console::format_json(std::move(map));
  }
  std::string line = inspect::shown(letter["dead.id"]) + " (delivery " +
                     inspect::shown(letter["dead.deliveries"]) + ": " +
                     inspect::in_quotes(letter["dead.error"]) + ')';
  for (auto field = std::next(letter.begin(), envelope_fields); field != Entry::end(); ++field) {
    inspect::append_field(line, field->name, field->value);
  }
  return line += '\n';
}

// Calls `visit` for each chosen letter, and returns the chosen IDs that no letter has.
template <class Visit>
std::set<Id> visit_letters(const DeadLetters& letters, const std::vector<Id>& ids, Visit visit) {
  const std::set<Id> chosen(ids.begin(), ids.end());
  std::set<Id> missing = chosen;
  for (std::optional<Id> first = Id::min(); first;) {
    const Batch page = letters.list({.first = *first, .count = 1024});
    for (const Entry& letter : page) {
      const Id id = Id::parse(letter["dead.id"]).value_or(Id());
      missing.erase(id);
      if (ids.empty() || chosen.contains(id)) visit(letter);
    }
    first = page.empty() ? std::nullopt : page.back().id().next();
  }
  return missing;
}

}  // namespace

console::ExitStatus run_dead(console::Options& options) {
  DeadRequest request;
  if (const auto status = console::parse_subcommand(syntax_for(request), options)) return *status;
  const DeadLetters letters(existing_group(options, request), request.letters);
  const bool lists = request.action == DeadAction::list;
  if (lists || !request.ids.empty()) {
    const std::set<Id> missing = visit_letters(letters, request.ids, [&](const Entry& letter) {
      if (lists) console::print(stdout, letter_line(letter, options.format));
    });
    if (!missing.empty()) {
      throw std::runtime_error("the entry " + to_string(*missing.begin()) +
                               " is not among the group's dead letters" +
                               (lists ? "" : "; nothing was changed"));
    }
    if (lists) return console::ExitStatus::success;
  }

  const bool retries = request.action == DeadAction::retry;
  std::size_t count = 0;
  if (request.ids.empty()) {
    count = retries ? letters.retry() : letters.drop();
  } else {
    count = retries ? letters.retry(request.ids) : letters.drop(request.ids);
  }
  commands::Map map;
  map.add(retries ? "retried" : "dropped", commands::count_reply(count));
  console::print(stdout, options.format == console::Format::json
                             ? console::format_json(std::move(map))
                             : (retries ? "Handed back " : "Dropped ") +
                                   common::counted(count, "dead letter", "dead letters") + '\n');
  return console::ExitStatus::success;
}

}  // namespace shmq::cli
