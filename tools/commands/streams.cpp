// Adding to a stream, removing from it and looking at it.
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "commands/entries.hpp"
#include "commands/handlers.hpp"
#include "commands/lookups.hpp"

namespace shmq::commands {
namespace {

/// Takes KEEPREF, DELREF or ACKED, unless one has been chosen already.
bool take_references(Arguments& args, std::optional<References>& chosen) {
  if (chosen) return false;
  if (args.take_keyword("KEEPREF")) {
    chosen = References::keep;
  } else if (args.take_keyword("DELREF")) {
    chosen = References::remove;
  } else if (args.take_keyword("ACKED")) {
    chosen = References::respect;
  }
  return chosen.has_value();
}

/// The trimming options that XADD and XTRIM share.
struct Trim {
  std::optional<std::uint64_t> max_length;
  std::optional<Id> min_id;
  bool approximate = false;
  std::optional<std::uint64_t> limit;
  std::optional<References> references;

  [[nodiscard]] bool has_threshold() const noexcept { return max_length || min_id; }
  /// The most entries to remove. Zero for no limit.
  [[nodiscard]] std::uint64_t most() const noexcept { return limit.value_or(0); }
};

std::uint64_t parse_not_negative(std::string_view text, std::string_view option) {
  const std::int64_t number = parse_integer(text);
  if (number < 0) throw Refusal{"ERR The ", option, " argument must be >= 0."};
  return static_cast<std::uint64_t>(number);
}

std::string_view take_threshold(Arguments& args, Trim& trim) {
  if (trim.has_threshold()) {
    throw Refusal{"ERR syntax error, MAXLEN and MINID options at the same time are not compatible"};
  }
  trim.approximate = args.take_keyword("~", 1);
  if (!trim.approximate) args.take_keyword("=", 1);
  return args.take();
}

// False if the next argument is not a trimming option.
bool take_trim_option(Arguments& args, Trim& trim) {
  if (args.take_keyword("MAXLEN", 1)) {
    trim.max_length = parse_not_negative(take_threshold(args, trim), "MAXLEN");
  } else if (args.take_keyword("MINID", 1)) {
    trim.min_id = parse_id(take_threshold(args, trim));
  } else if (args.take_keyword("LIMIT", 1)) {
    trim.limit = parse_not_negative(args.take(), "LIMIT");
  } else {
    return take_references(args, trim.references) ||
           (trim.references == References::keep && args.take_keyword("KEEPREF"));
  }
  return true;
}

void check_limit(const Trim& trim) {
  if (trim.most() != 0 && !trim.has_threshold()) {
    throw Refusal{"ERR syntax error, LIMIT cannot be used without specifying a trimming strategy"};
  }
  if (trim.limit && !trim.approximate) {
    throw Refusal{"ERR syntax error, LIMIT cannot be used without the special ~ option"};
  }
}

std::uint64_t apply(const Trim& trim, const Stream& stream) {
  return stream.trim({trim.max_length, trim.min_id, trim.references.value_or(References::keep),
                      trim.most() == 0 ? all : trim.most()});
}

// False if the next argument is neither IDMP nor IDMPAUTO.
bool take_token(Arguments& args, Token& token) {
  const bool named = args.take_keyword("IDMP", 2);
  if (!named && !args.take_keyword("IDMPAUTO", 1)) return false;
  if (!token.producer.empty()) {
    throw Refusal{"ERR syntax error, IDMP/IDMPAUTO specified multiple times"};
  }
  token = {args.take(), named ? args.take() : ""};
  if (token.producer.empty()) {
    throw Refusal{"ERR syntax error, ", named ? "IDMP" : "IDMPAUTO",
                  " requires a non-empty producer ID"};
  }
  if (named && token.message.empty()) {
    throw Refusal{"ERR syntax error, IDMP requires a non-empty idempotent ID"};
  }
  return true;
}

AddOptions parse_new_id(std::string_view text) {
  if (text == "*") return {};
  if (text.ends_with("-*") && text.find('-') == text.size() - 2) {
    return {.ms = parse_id(text.substr(0, text.size() - 2)).ms};
  }
  return {.id = parse_id(text)};
}

using Fields = boost::container::small_vector<Field, 16>;

Fields take_fields(Arguments& args) {
  if (args.empty() || args.size() % 2 != 0) refuse_arity("xadd");
  Fields fields;
  fields.reserve(args.size() / 2);
  while (!args.empty()) fields.push_back({args.take(), args.take()});
  return fields;
}

// The library refuses an oversized entry too, but only once there is a stream to ask.
void check_size(std::span<const Field> fields) {
  constexpr std::size_t most_overhead_per_field = 8;
  std::size_t bytes = fields.size() * most_overhead_per_field;
  for (const Field& field : fields) bytes += field.name.size() + field.value.size();
  if (bytes > limits::entry_bytes) {
    throw Refusal{"ERR the entry takes up to ", std::to_string(bytes), " bytes and the limit is ",
                  std::to_string(limits::entry_bytes), "; split it into several"};
  }
}

/// What follows the key of XDELEX and the group of XACKDEL.
struct Deletion {
  Words ids;  ///< Unread, since they are not checked when the key is missing.
  References references;
};

Deletion parse_deletion(Arguments& args) {
  Words ids;
  std::optional<References> references;
  while (!args.empty()) {
    if (take_references(args, references)) continue;
    if (!args.take_keyword("IDS", 1)) refuse_syntax();
    ids = args.take_counted("ERR Number of IDs must be a positive integer",
                            "ERR The `numids` parameter must match the number of arguments");
  }
  if (ids.empty()) throw Refusal{"ERR IDS option is required"};
  return {ids, references.value_or(References::keep)};
}

Reply removals_reply(const std::vector<Removal>& removals) {
  Array codes;
  for (const Removal removal : removals) {
    codes.emplace_back(Integer{removal == Removal::missing   ? -1
                               : removal == Removal::removed ? 1
                                                             : 2});
  }
  return codes;
}

Reply range_command(Call& call, Order order) {
  const std::string_view key = call.args.take();
  std::string_view start = call.args.take();
  std::string_view end = call.args.take();
  if (order == Order::newest_first) std::swap(start, end);
  Range range{parse_range_start(start), parse_range_end(end)};
  while (call.args.take_keyword("COUNT", 1)) range.count = parse_count(call.args.take());
  if (!call.args.empty()) refuse_syntax();

  const std::optional<Stream> stream = call.keys.find_stream(key);
  if (!stream) return Array{};
  if (range.count == 0) return NullArray{};
  return range_entries(*stream, range, order, call.budget);
}

}  // namespace

Reply xadd(Call& call) {
  Arguments& args = call.args;
  const std::string_view key = args.take();
  Trim trim;
  Token token;
  bool create = true;
  while (true) {
    if (args.take_keyword("NOMKSTREAM")) {
      create = false;
    } else if (!take_token(args, token) && !take_trim_option(args, trim)) {
      break;
    }
  }
  AddOptions options = args.empty() ? AddOptions{} : parse_new_id(args.take());
  if (!token.producer.empty() && (options.id || options.ms)) {
    throw Refusal{"ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs"};
  }
  options.token = token;
  check_limit(trim);
  const Fields taken = take_fields(args);
  const std::span<const Field> fields(taken.data(), taken.size());
  if (options.id == Id::min()) {
    throw Refusal{"ERR The ID specified in XADD must be greater than 0-0"};
  }

  std::optional<Stream> stream = call.keys.find_stream(key);
  if (!stream) {
    if (!create) return NullBulk{};
    check_size(fields);
    stream = call.keys.stream(key);
  }
  if (trim.most() == 0) {
    options.max_length = trim.max_length;
    options.min_id = trim.min_id;
    options.references = trim.references.value_or(References::keep);
    return id_reply(stream->add(fields, options));
  }
  const Id before = stream->last_id();
  const Id id = stream->add(fields, options);
  // A repeated token trims nothing. The entry is in, so a deletion from here on must not make the
  // command run again.
  if (id > before) unless_gone([&] { apply(trim, *stream); });
  return id_reply(id);
}

Reply xtrim(Call& call) {
  const std::string_view key = call.args.take();
  Trim trim;
  while (!call.args.empty()) {
    if (!take_trim_option(call.args, trim)) refuse_syntax();
  }
  if (!trim.has_threshold() && trim.most() == 0) {
    throw Refusal{"ERR syntax error, XTRIM must be called with a trimming strategy"};
  }
  check_limit(trim);
  const std::optional<Stream> stream = call.keys.find_stream(key);
  return count_reply(stream ? apply(trim, *stream) : 0);
}

Reply xdel(Call& call) {
  const std::optional<Stream> stream = call.keys.find_stream(call.args.take());
  if (!stream) return Integer{0};
  return Integer{std::ranges::count(stream->remove(parse_ids(call.args.rest())), Removal::removed)};
}

Reply xdelex(Call& call) {
  const std::optional<Stream> stream = call.keys.find_stream(call.args.take());
  const auto [ids, references] = parse_deletion(call.args);
  if (!stream) return removals_reply(std::vector(ids.size(), Removal::missing));
  return removals_reply(stream->remove(parse_ids(ids), references));
}

Reply xackdel(Call& call) {
  const std::string_view key = call.args.take();
  const std::shared_ptr<OpenGroup> open = call.keys.find_group(key, call.args.take());
  const auto [ids, references] = parse_deletion(call.args);
  if (!open) return removals_reply(std::vector(ids.size(), Removal::missing));
  return removals_reply(open->group().ack_and_remove(parse_ids(ids), references));
}

Reply xlen(Call& call) {
  const std::optional<Stream> stream = call.keys.find_stream(call.args.take());
  return count_reply(stream ? stream->length() : 0);
}

Reply xrange(Call& call) { return range_command(call, Order::oldest_first); }

Reply xrevrange(Call& call) { return range_command(call, Order::newest_first); }

}  // namespace shmq::commands
