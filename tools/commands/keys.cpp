// Commands that are not about one type of key.
#include <algorithm>
#include <array>

#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"
#include "common/text.hpp"

namespace shmq::commands {
namespace {

// In the order of KeyType.
constexpr auto type_names = std::to_array<std::string_view>({"none", "string", "stream", "list"});

// A type that shmq lacks is that of no key.
KeyType parse_type(std::string_view word) {
  const auto* const found = std::ranges::find_if(
      type_names, [&](std::string_view name) { return is_keyword(word, name); });
  return found == type_names.end() ? KeyType::none
                                   : static_cast<KeyType>(found - type_names.begin());
}

std::uint64_t parse_cursor(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  if (text == "-0") return 0;
  if (const auto cursor = common::parse_whole<std::uint64_t>(text)) return *cursor;
  throw Refusal{"ERR invalid cursor"};
}

Array bulks(std::vector<std::string> names, ReplyBudget& budget) {
  for (const std::string& name : names) {
    budget.check();
    budget.spend(name.size());
  }
  return {std::make_move_iterator(names.begin()), std::make_move_iterator(names.end())};
}

}  // namespace

Reply del(Call& call) {
  Integer removed = 0;
  for (const std::string_view key : call.args.rest()) removed += call.keys.remove(key) ? 1 : 0;
  return removed;
}

Reply exists(Call& call) {
  const Keys keys = call.keys.store().keys();
  return Integer{std::ranges::count_if(call.args.rest(),
                                       [&](std::string_view key) { return keys.exists(key); })};
}

Reply rename_key(Call& call) {
  const std::string_view from = call.args.take();
  const std::string_view to = call.args.take();
  if (!call.keys.store().rename(from, to)) throw Refusal{"ERR no such key"};
  call.keys.forget(from);
  call.keys.forget(to);
  return ok;
}

Reply renamenx(Call& call) {
  const std::string_view from = call.args.take();
  const std::string_view to = call.args.take();
  const Renamed renamed = call.keys.store().keys().rename_if_free(from, to);
  if (renamed == Renamed::no_such_key) throw Refusal{"ERR no such key"};
  if (renamed == Renamed::name_taken) return Integer{0};
  call.keys.forget(from);
  call.keys.forget(to);
  return Integer{1};
}

Reply ping(Call& call) {
  if (call.args.empty()) return Status{"PONG"};
  return Bulk(call.args.take());
}

Reply type(Call& call) {
  const KeyType found = call.keys.store().keys().type(call.args.take());
  return Status{type_names.at(static_cast<std::size_t>(found))};
}

Reply matching_keys(Call& call) {
  return bulks(call.keys.store().keys().names(call.args.take()), call.budget);
}

Reply scan(Call& call) {
  const std::uint64_t cursor = parse_cursor(call.args.take());
  ScanOptions options;
  while (!call.args.empty()) {
    if (call.args.take_keyword("MATCH", 1)) {
      options.pattern = call.args.take();
    } else if (call.args.take_keyword("TYPE", 1)) {
      options.type = parse_type(call.args.take());
    } else if (call.args.take_keyword("COUNT", 1)) {
      options.count = parse_count(call.args.take());
      if (options.count == 0) refuse_syntax();
    } else {
      refuse_syntax();
    }
  }
  ScanPage page = call.keys.store().keys().scan(cursor, options);
  return array_of(std::to_string(page.cursor), bulks(std::move(page.names), call.budget));
}

Reply dbsize(Call& call) { return count_reply(call.keys.store().keys().size()); }

Reply flushall(Call& call) {
  if (!call.args.take_keyword("SYNC")) call.args.take_keyword("ASYNC");
  if (!call.args.empty()) refuse_syntax();
  call.keys.store().keys().clear();
  call.keys.forget_all();  // Its handles keep the deleted files mapped.
  return ok;
}

}  // namespace shmq::commands
