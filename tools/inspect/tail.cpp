// `shmq tail`.
#include <unistd.h>

#include "commands/entries.hpp"
#include "inspect/common.hpp"

namespace shmq::inspect {
namespace {

using std::chrono::milliseconds;

Id before_time(const std::string& text) {
  std::optional<std::int64_t> ms = console::parse_date(text);
  try {
    if (!ms)
      ms = std::chrono::floor<milliseconds>(std::chrono::system_clock::now().time_since_epoch() -
                                            console::parse_duration(text))
               .count();
  } catch (const std::invalid_argument&) {
    throw std::invalid_argument(
        "expected an age such as 5m, or a time such as 2030-01-31T09:30:00Z");
  }
  return Id{static_cast<std::uint64_t>(std::max<std::int64_t>(*ms, 0)), 0}.previous().value_or(
      Id{});
}

Id before_id(const std::string& text) {
  const std::optional<Id> id = Id::parse(text);
  if (!id)
    throw std::invalid_argument("expected an ID such as 1700000000000-0, or 0 for the oldest");
  return id->previous().value_or(Id{});
}

struct TailRequest {
  std::string key;
  TailOptions tail;
  bool has_start = false;
  bool values_only = false;
};

console::Syntax syntax_for(TailRequest& request) {
  const auto start = [&request](Id after) {
    request.tail.after = std::max(request.tail.after, after);
    request.has_start = true;
  };
  return {
      .usage = "KEY",
      .description =
          "Prints a stream's last 10 entries, as text or with --json as JSON Lines. It consumes\n"
          "nothing, and says on standard error if entries are overwritten before it gets to them.",
      .operands = {key_operand(request.key, "A stream")},
      .options = {
          {"-f,--follow", "", "Go on printing entries as they are added",
           [&](Word) { request.tail.follows = true; }},
          {"-n,--last", "N", "Begin this many entries before the end",
           [&](Word word) { request.tail.last = console::parse_number(word, 0, UINT64_MAX); }},
          {"--from", "ID", "Begin at this ID; 0 for the oldest",
           [start](Word word) { start(before_id(word)); }},
          {"--since", "TIME", "Begin this long ago (5m), or at this time (2030-01-31T09:30)",
           [start](Word word) { start(before_time(word)); }},
          {"--values", "", "Only the values, with tabs between; unescaped, except on a terminal",
           [&](Word) { request.values_only = true; }}}};
}

std::string json_line(const Entry& entry) {
  commands::Map map;
  map.add("id", commands::id_reply(entry.id()));
  map.add("fields", commands::field_pairs(entry));
  return console::format_json(std::move(map));
}

std::string text_line(const Entry& entry) {
  std::string line = to_string(entry.id());
  for (const Field& field : entry) append_field(line, field.name, field.value);
  return line += '\n';
}

std::string values_line(const Entry& entry) {
  static const bool is_terminal = ::isatty(STDOUT_FILENO) == 1;
  std::string line;
  std::string_view separator;
  for (const Field& field : entry) {
    line += std::exchange(separator, "\t");
    line += is_terminal ? escaped(field.value, is_unicode_locale()) : std::string(field.value);
  }
  return line += '\n';
}

std::string overrun_line(const Tail::Page& page, console::Format format) {
  if (format == console::Format::text) {
    return std::string("shmq tail: overrun: ") + (page.missed_is_upper_bound ? "up to " : "") +
           counted(page.missed, "entry was", "entries were") + " overwritten or trimmed unread\n";
  }
  commands::Map map;
  map.add("missed", commands::count_reply(page.missed));
  if (page.missed_is_upper_bound) map.add("bound", word_reply("upper"));
  return console::format_json(std::move(map));
}

}  // namespace

console::ExitStatus run_tail(console::Options& options) {
  TailRequest request;
  if (const auto status = console::parse_subcommand(syntax_for(request), options)) return *status;
  if (!request.has_start && !request.tail.last) request.tail.last = 10;
  const Observer observer = Observer::open(options.store);
  std::optional<Tail> tail = observer.tail(request.key, request.tail);
  if (!tail) fail_no_key(observer, request.key);
  const auto as_text = request.values_only ? values_line : text_line;
  const auto line_for = options.format == console::Format::json ? json_line : as_text;
  while (!tail->has_ended()) {
    const Tail::Page page = tail->read({.count = 1024, .block = forever});
    if (page.missed != 0) console::print(stderr, overrun_line(page, options.format));
    std::string text;
    for (const Entry& entry : page.entries) text += line_for(entry);
    console::print(stdout, text);
  }
  return console::ExitStatus::success;
}

}  // namespace shmq::inspect
