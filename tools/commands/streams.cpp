// Adding to a stream, trimming it and looking at it.
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "commands/entries.hpp"
#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

/// The trimming options that XADD and XTRIM share.
struct Trim {
  std::optional<std::uint64_t> max_length;
  std::optional<Id> min_id;
  bool approximate = false;
  std::optional<std::uint64_t> limit;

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
  args.reject_unsupported({"DELREF", "ACKED"});
  if (args.take_keyword("MAXLEN", 1)) {
    trim.max_length = parse_not_negative(take_threshold(args, trim), "MAXLEN");
  } else if (args.take_keyword("MINID", 1)) {
    trim.min_id = parse_id(take_threshold(args, trim));
  } else if (args.take_keyword("LIMIT", 1)) {
    trim.limit = parse_not_negative(args.take(), "LIMIT");
  } else {
    return args.take_keyword("KEEPREF");  // Names the default: trimmed entries stay pending.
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
  const std::uint64_t length = stream.length();
  const bool limited = trim.most() != 0 && trim.most() < length;
  if (trim.max_length) {
    return stream.trim_to_length(std::max(*trim.max_length, limited ? length - trim.most() : 0));
  }
  Id min_id = trim.min_id.value_or(Id::min());
  if (limited) {
    const Batch oldest = stream.range({.last = min_id, .count = trim.most() + 1});
    if (oldest.size() > trim.most()) min_id = oldest.back().id();
  }
  return stream.trim_before(min_id);
}

AddOptions parse_new_id(std::string_view text) {
  if (text == "*") return {};
  if (text.ends_with("-*") && text.find('-') == text.size() - 2) {
    return {.ms = parse_id(text.substr(0, text.size() - 2)).ms};
  }
  return {.id = parse_id(text)};
}

std::vector<Field> take_fields(Arguments& args) {
  if (args.empty() || args.size() % 2 != 0) refuse_arity("xadd");
  std::vector<Field> fields;
  fields.reserve(args.size() / 2);
  while (!args.empty()) fields.push_back({args.take(), args.take()});
  return fields;
}

// The library refuses an oversized entry too, but only once there is a stream to ask.
void check_size(const std::vector<Field>& fields) {
  constexpr std::size_t most_overhead_per_field = 8;
  std::size_t bytes = fields.size() * most_overhead_per_field;
  for (const Field& field : fields) bytes += field.name.size() + field.value.size();
  if (bytes > limits::entry_bytes) {
    throw Refusal{"ERR the entry takes up to ", std::to_string(bytes), " bytes and the limit is ",
                  std::to_string(limits::entry_bytes), "; split it into several"};
  }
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
  return range_entries(*stream, range, order);
}

}  // namespace

Reply xadd(Call& call) {
  Arguments& args = call.args;
  const std::string_view key = args.take();
  Trim trim;
  bool create = true;
  while (true) {
    args.reject_unsupported({"IDMP", "IDMPAUTO"});
    if (args.take_keyword("NOMKSTREAM")) {
      create = false;
    } else if (!take_trim_option(args, trim)) {
      break;
    }
  }
  AddOptions options = args.empty() ? AddOptions{} : parse_new_id(args.take());
  check_limit(trim);
  const std::vector<Field> fields = take_fields(args);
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
  }
  const Id id = stream->add(fields, options);
  // The entry is in, so a deletion from here on must not make the command run again.
  if (trim.most() != 0) unless_gone([&] { apply(trim, *stream); });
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

Reply xlen(Call& call) {
  const std::optional<Stream> stream = call.keys.find_stream(call.args.take());
  return count_reply(stream ? stream->length() : 0);
}

Reply xrange(Call& call) { return range_command(call, Order::oldest_first); }

Reply xrevrange(Call& call) { return range_command(call, Order::newest_first); }

}  // namespace shmq::commands
