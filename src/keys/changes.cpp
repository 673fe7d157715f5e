#include "keys/changes.hpp"

#include <charconv>
#include <clocale>
#include <cmath>
#include <unordered_map>

#include "durability/sync_policy.hpp"
#include "keys/key_writer.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"

namespace shmq::keys {
namespace {

using Creates = KeyWriter::Creates;

void refuse_log(const Occupant& occupant, std::string_view name) {
  if (occupant.is_log) fail_wrong_type(name, occupant.kind.value(), FileKind::strings);
}

// Whether the assignment's condition holds. Throws if a log is in its way.
bool admits(const KeyWriter& writer, const Assignment& request, const Occupant& occupant,
            std::string_view name) {
  const bool compares = request.only_if == SetIf::equal || request.only_if == SetIf::different;
  if (compares || request.wants_previous) refuse_log(occupant, name);
  if (compares) {
    const bool is_equal =
        occupant.string && writer.checked_value(occupant.string) == request.expected;
    return is_equal == (request.only_if == SetIf::equal);
  }
  if (request.only_if == (occupant.kind ? SetIf::absent : SetIf::present)) return false;
  if (!request.replaces_any_type) refuse_log(occupant, name);
  return true;
}

// Decides on the `nth` name that was read. A key whose deadline has come is never stored.
void store(Keyspace& keyspace, KeyWriter& writer, const Assignment& request,
           const Occupant& occupant, const Field& string, std::size_t nth) {
  if (request.deadline == format::deadline_passed) {
    writer.remove(nth);
    if (occupant.string) writer.emit(EventClass::generic, "del", string.name);
    const auto log = occupant.is_log ? open_key_log(keyspace, string.name) : nullptr;
    if (log) remove_log(keyspace, *log);
    return;
  }
  writer.put(string.value, request.deadline.value_or(occupant.deadline), nth);
  if (occupant.string && request.deadline && !request.wants_previous &&
      (request.only_if == SetIf::always || request.only_if == SetIf::present)) {
    writer.overwrite(nth);
  }
  if (occupant.kind) {
    writer.emit(EventClass::overwritten, "overwritten", string.name);
    if (occupant.kind != FileKind::strings)
      writer.emit(EventClass::type_changed, "type_changed", string.name);
  } else {
    writer.emit(EventClass::new_key, "new", string.name);
  }
  writer.emit(EventClass::string, "set", string.name);
  if (request.deadline.value_or(0) != 0) writer.emit(EventClass::generic, "expire", string.name);
}

// Gives a string the value that `compute` makes of its present one, if any, and keeps its deadline.
template <class Compute>
void modify(Keyspace& keyspace, std::string_view name, const char* event, Compute compute) {
  KeyWriter writer(keyspace, Creates::yes);
  do {
    const Occupant occupant = writer.look_up(name);
    refuse_log(occupant, name);
    const Record old = occupant.string;
    writer.put(compute(old ? std::optional(writer.checked_value(old)) : std::nullopt),
               occupant.deadline);
    if (!old) writer.emit(EventClass::new_key, "new", name);
    writer.emit(EventClass::string, event, name);
  } while (!writer.commit());
}

// As in Redis: no spaces, plus sign or leading zeroes.
std::int64_t integer_in(std::string_view text, std::string_view name) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() ||
      (text.size() > 1 && text[text[0] == '-' ? 1 : 0] == '0')) {
    os::fail(Errc::not_an_integer,
             "the string " + os::quote(name) + " is not a 64-bit decimal integer; set it to one");
  }
  return value;
}

// Room for any long double in fixed notation, and the longest text that Redis takes for one.
constexpr std::size_t float_bytes = 5 * std::size_t{1024};

long double float_in(std::string_view text, std::string_view name) {
  const std::string terminated(text.substr(0, float_bytes));
  char* end = nullptr;
  errno = 0;
  // The host's locale may have a decimal comma. The C locale is built in, and needs no freeing.
  const long double value = ::strtold_l(terminated.c_str(), &end, ::newlocale(0, "C", nullptr));
  if (text.empty() || text.size() >= float_bytes || end != terminated.c_str() + text.size() ||
      std::string_view(" \t\n\v\f\r").find(text[0]) != std::string_view::npos ||
      std::isnan(value) || (errno == ERANGE && (std::isinf(value) || value == 0))) {
    os::fail(Errc::not_a_float,
             "the string " + os::quote(name) + " is not a floating-point number; set it to one");
  }
  return value;
}

bool permits(ExpireIf only_if, DeadlineMs old, DeadlineMs next) noexcept {
  if (old == 0) return !only_if.has_one && !only_if.extends;
  return !only_if.has_none && !(only_if.extends && next <= old) &&
         !(only_if.shortens && next >= old);
}

const char* deadline_event(DeadlineMs deadline) noexcept {
  if (deadline == format::deadline_passed) return "del";
  return deadline == 0 ? "persist" : "expire";
}

// Returns whether it took effect, or nothing if the name is not a string. `value` may be null.
std::optional<bool> set_string_deadline(Keyspace& keyspace, std::string_view name,
                                        DeadlineMs deadline, ExpireIf only_if,
                                        std::string* value = nullptr) {
  bool is_string = false;
  bool is_permitted = false;
  KeyWriter writer(keyspace, Creates::no);
  do {
    const Record old = writer.read(name);
    is_string = static_cast<bool>(old);
    is_permitted = old && permits(only_if, old.deadline(), deadline);
    if (old && value != nullptr) *value = writer.checked_value(old);
    if (!old || !is_permitted) continue;
    deadline == format::deadline_passed ? writer.remove()
                                        : writer.put(writer.checked_value(old), deadline);
    writer.emit(EventClass::generic, deadline_event(deadline), name);
  } while (!writer.commit());
  return is_string ? std::optional(is_permitted) : std::nullopt;
}

bool replace_deadline(Keyspace& keyspace, Log& log, DeadlineMs old, DeadlineMs deadline) {
  const bool is_nearer = nearer(old, deadline) != old;
  const PendingTimer timer(keyspace, log.name(), is_nearer ? deadline : 0);
  // The commit. SYNC(expiry). SYNC(wake).
  if (log.has_expired() || catalog::is_destroyed(log) ||
      !log.header().deadline.replace(old, deadline, seq_cst)) {
    return false;
  }
  // A list that was emptied just before has had no deadline to drop. SYNC(expiry)
  if (!exists(log) && !log.is_renamed()) log.header().deadline.replace(deadline, 0, seq_cst);
  if (!is_nearer) return true;
  log::wake_everyone(log);  // To sleep no longer than the key lasts.
  if (log.is_renamed()) {   // SYNC(generation): a later rename takes the deadline along itself.
    keyspace.peer.do_housekeeping(
        [&] { review_timer(keyspace, log.name_in(log.header().generation.load(seq_cst))); });
  }
  return true;
}

}  // namespace

void check_is_no_log(Keyspace& keyspace, std::string_view name) {
  const auto log = open_key_log(keyspace, name);
  if (log && exists(*log)) fail_wrong_type(name, log->kind(), FileKind::strings);
}

void check_size(const char* what, std::size_t size, std::size_t limit) {
  if (size <= limit) return;
  os::fail(Errc::too_large, std::string(what) + " may have " + std::to_string(limit) +
                                " bytes, not " + std::to_string(size) + "; shorten it");
}

Exchange assign(Keyspace& keyspace, const Field& string, const Assignment& request) {
  Exchange result;
  KeyWriter writer(keyspace, Creates::yes);
  writer.is_synced_by_policy = request.is_synced_by_policy;
  do {
    const Occupant occupant = writer.look_up(string.name);
    result.stored = admits(writer, request, occupant, string.name);
    if (request.wants_previous) {
      result.previous.reset();
      if (occupant.string) result.previous = writer.checked_value(occupant.string);
    }
    if (result.stored) store(keyspace, writer, request, occupant, string, 0);
  } while (!writer.commit());
  return result;
}

bool assign_all(Keyspace& keyspace, std::span<const Field> strings, const Assignment& request) {
  bool is_admitted = true;
  KeyWriter writer(keyspace, Creates::yes);
  do {
    std::unordered_map<std::string_view, std::size_t> places;
    std::vector<Occupant> occupants;
    is_admitted = std::ranges::all_of(strings, [&](const Field& one) {
      return !places.emplace(one.name, occupants.size()).second ||
             admits(writer, request, occupants.emplace_back(writer.look_up(one.name)), one.name);
    });
    for (const Field& one : is_admitted ? strings : strings.first(0)) {
      const std::size_t nth = places.at(one.name);
      store(keyspace, writer, request, occupants[nth], one, nth);
      // For a name that comes again.
      occupants[nth] = {
          .string = {}, .kind = FileKind::strings, .deadline = occupants[nth].deadline};
    }
  } while (!writer.commit());
  return is_admitted;
}

std::int64_t increment(Keyspace& keyspace, std::string_view name, std::int64_t by) {
  std::int64_t sum = 0;
  std::array<char, 20> digits{};
  modify(keyspace, name, "incrby", [&](std::optional<std::string_view> old) {
    if (__builtin_add_overflow(old ? integer_in(*old, name) : 0, by, &sum)) {
      os::fail(Errc::overflow, "adding " + std::to_string(by) + " to " + os::quote(name) +
                                   " would overflow 64 bits");
    }
    return std::string_view(digits.data(), std::to_chars(digits.begin(), digits.end(), sum).ptr);
  });
  return sum;
}

std::string increment_float(Keyspace& keyspace, std::string_view name, long double by) {
  std::string text;
  modify(keyspace, name, "incrbyfloat", [&](std::optional<std::string_view> old) {
    const long double sum = (old ? float_in(*old, name) : 0) + by;
    if (!std::isfinite(sum))
      os::fail(Errc::overflow, "that would make " + os::quote(name) + " infinite, or no number");
    // As Redis writes it: 17 decimals, less the zeroes at the end.
    std::array<char, float_bytes> digits;  // NOLINT(*-member-init): only the written part is read.
    text.assign(digits.data(),
                std::to_chars(digits.begin(), digits.end(), sum, std::chars_format::fixed, 17).ptr);
    text.resize(text.find_last_not_of('0') + 1);
    if (text.ends_with('.')) text.pop_back();
    if (text == "-0") text = "0";
    return std::string_view(text);
  });
  return text;
}

std::size_t append(Keyspace& keyspace, std::string_view name, std::string_view tail) {
  std::string whole;
  modify(keyspace, name, "append", [&](std::optional<std::string_view> old) {
    check_size("a string", old.value_or("").size() + tail.size(), limits::string_bytes);
    return std::string_view(whole.assign(old.value_or("")).append(tail));
  });
  return whole.size();
}

bool remove(Keyspace& keyspace, std::string_view name) {
  bool is_string = false;
  // A log can be removed although the strings are damaged.
  os::throws(Errc::corrupt, [&] { is_string = static_cast<bool>(FoundString(keyspace, name)); });
  catalog::OpenLog log;
  try {
    if (!is_string) log = catalog::open_log(keyspace.peer, key_logs(), name);
    if (log && remove_log(keyspace, *log)) return true;
  } catch (const Error& error) {
    if (log ? !is_damage(error) : !bars_opening(error)) throw;
    // It may be the strings that are damaged, and then this throws again.
    static_cast<void>(FoundString(keyspace, name));
    if (catalog::remove_log_file(keyspace.peer, FileKind::stream, name)) return true;
  }
  return keyspace.strings.root() != nullptr &&
         set_string_deadline(keyspace, name, format::deadline_passed, {}).has_value();
}

std::optional<std::string> get_and_set_deadline(Keyspace& keyspace, std::string_view name,
                                                DeadlineMs deadline) {
  std::string value;
  if (set_string_deadline(keyspace, name, deadline, {.has_one = deadline == 0}, &value))
    return value;
  check_is_no_log(keyspace, name);
  return std::nullopt;
}

bool set_deadline(Keyspace& keyspace, std::string_view name, DeadlineMs deadline,
                  ExpireIf only_if) {
  for (;;) {
    if (FoundString(keyspace, name)) {
      if (const auto done = set_string_deadline(keyspace, name, deadline, only_if)) return *done;
    }
    const auto log = open_key_log(keyspace, name);
    if (!log || !exists(*log)) return false;
    const DeadlineMs old = deadline_of(*log);
    if (old == format::deadline_passed) continue;
    if (!permits(only_if, old, deadline)) return false;
    if (deadline == format::deadline_passed) return remove_log(keyspace, *log);
    log::check_syncs(*log);
    if (!replace_deadline(keyspace, *log, old, deadline)) continue;
    keyspace.events.emit(EventClass::generic, deadline_event(deadline), name);
    if (deadline == 0) drop_timer(keyspace, name);
    durability::make_durable(*log);  // The timer needs no sync: see reconcile().
    return true;
  }
}

}  // namespace shmq::keys
