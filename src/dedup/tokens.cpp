#include "dedup/tokens.hpp"

#include <cstring>

#include "log/cut.hpp"
#include "log/walker.hpp"
#include "os/failure.hpp"

namespace shmq::dedup {
namespace {

using format::Digest;
using format::RowKind;
using format::RowKindBits;

bool has_token(const format::Record& record) {
  return (record.flags & format::record_has_token) != 0;
}

void apply_intent(const TokenTable& table, const log::Segment& segment,
                  const format::Record& record, Position position) {
  if (!has_token(record)) return;
  format::TokenIntent intent;
  if (record.size < sizeof intent) segment.log().fail_corrupt("a token is cut short");
  std::memcpy(&intent, segment.body(record).data(), sizeof intent);
  table.apply(intent, position, format::advance(record.id, intent.entries - 1));
}

// The tail was found before `last_segment` is read, so that word covers every intent below it.
void apply_up_to(const log::Tail& tail) {
  Log& log = tail.segment.log();
  format::TokenDirectory& tokens = log.header().tokens;
  const Position applied = tokens.applied.load(seq_cst);  // SYNC(token)
  if (applied >= tail.position()) return;
  if (const Sequence last = tokens.last_segment.load(seq_cst); last != 0) {  // SYNC(token)
    const TokenTable table(log, 0);
    log::Pin pin(log);
    log::Walker walker(pin);
    walker.seek(applied);
    while (walker.position() < tail.position()) {
      const auto record = walker.next();
      if (!record || walker.segment().ref().sequence > last) break;
      apply_intent(table, walker.segment(), *record, walker.position() - 1);
    }
  }
  tokens.applied.raise(tail.position());  // SYNC(token)
}

// Chains a text on to a digest. Both halves take part, so that the result keeps all 128 bits.
Digest chain(Digest before, std::string_view text) {
  const Digest fresh = format::digest(text, before.low);
  return {fresh.low ^ before.high, fresh.high ^ before.low};
}

// A sum, so that the order of the fields does not matter and their repeats do.
Digest digest_content(Digest before, const Message& message) {
  const auto payload = message.payload();
  const Field raw{payload_field, {reinterpret_cast<const char*>(payload.data()), payload.size()}};
  Digest sum;
  for (const Field& field : message.is_raw() ? std::span(&raw, 1) : message.fields()) {
    const Digest one = chain(chain(before, field.name), field.value);
    sum = {sum.low + one.low, sum.high + one.high};
  }
  return sum;
}

}  // namespace

TokenCheck::TokenCheck(Log& log, std::uint64_t now_ms) : log_(log), now_ms_(now_ms) {
  const writing::ThreadState& thread = writing::thread_state(log);
  log::Pin pin(log, thread.hazard);
  const log::Tail tail = thread.tail.try_pin_end(pin)
                             ? log::Tail{thread.tail.segment, thread.tail.end}
                             : log::find_tail(pin);
  apply_up_to(tail);
  sequence_ = tail.segment.ref().sequence;
  first_ = tail.segment.first();
  checked_ = tail.end.count;
  log.header().tokens.last_segment.raise(sequence_ + 1);  // SYNC(token): precedes the commit.
}

std::optional<Id> TokenCheck::plan_add(Digest producer, Digest token, format::TokenIntent& intent) {
  const TokenTable table(log_, now_ms_);
  if (const auto row = table.find(token, RowKind::token)) {
    return Id{value_of(table.at(*row).first), value_of(table.at(*row).second)};
  }
  const auto known = table.find(producer, RowKind::producer);
  intent.source = producer;
  intent.token = token;
  intent.source_row = known ? *known : table.find_free(producer);
  intent.token_row = table.find_free(token, intent.source_row);
  const format::TokenRow& source = table.at(intent.source_row);
  intent.count = value_of(source.tally) + 1;
  // A producer's row must outlast its tokens, also when the clock steps back.
  const auto lifetime = std::chrono::milliseconds(table.window().lifetime).count();
  const std::uint64_t end = std::max(now_ms_ + static_cast<std::uint64_t>(lifetime),
                                     known ? format::ExpiryMs::get(value_of(source.expiry)) : 0);
  intent.expiry = format::ExpiryMs::put(end) | format::ExpiryGeneration::put(table.generation()) |
                  RowKindBits::put(static_cast<std::uint8_t>(RowKind::producer));
  return std::nullopt;
}

std::optional<Digest> TokenCheck::plan_move(Digest origin, Digest token,
                                            format::TokenIntent& intent) {
  log::mark_cut(log_);
  const TokenTable table(log_, now_ms_);
  const auto known = table.find(origin, RowKind::origin);
  intent.source = origin;
  intent.token = token;
  intent.source_row = known ? *known : table.find_free(origin);
  intent.expiry = RowKindBits::put(static_cast<std::uint8_t>(RowKind::origin));
  if (!known) return std::nullopt;
  return Digest{value_of(table.at(*known).first), value_of(table.at(*known).second)};
}

std::optional<Arrival> last_arrival(Log& log, Digest origin) {
  for (;;) {
    TokenCheck check(log, 0);
    const TokenTable table(log, 0);
    std::optional<Arrival> last;
    if (const auto row = table.find(origin, RowKind::origin)) {
      // SYNC(token). A token differs from the last in one half at least.
      const format::Pair low = table.at(*row).first.load();
      const format::Pair high = table.at(*row).second.load();
      last = {{low.low, high.low}, std::max(low.high, high.high)};
    }
    if (check.is_current()) return last;
  }
}

bool TokenCheck::is_current() {
  log::Pin pin(log_);
  const log::Tail tail = log::find_tail(pin);
  return admits(tail.segment, tail.end.count);
}

bool TokenCheck::admits(const log::Segment& tail, std::uint32_t count) {
  if (tail.ref().sequence != sequence_) return false;
  for (; checked_ < count; ++checked_) {
    if (has_token(tail.record_at(checked_))) return false;
  }
  return true;
}

// The commit came where admits() was last asked, and by T1 every intent below that is applied.
void TokenCheck::apply_committed(const format::TokenIntent& intent, Id last) const {
  const Position position = first_ + checked_;
  TokenTable(log_, 0).apply(intent, position, last);
  log_.header().tokens.applied.raise(position + intent.entries);  // SYNC(token)
}

Digest digest_token(Digest producer, std::string_view name, std::span<const Message> messages) {
  Digest digest = chain(producer, name);
  if (!name.empty()) return digest;
  for (const Message& message : messages) digest = digest_content(digest, message);
  return digest;
}

void apply_tokens(Log& log) {
  log::Pin pin(log);
  apply_up_to(log::find_tail(pin));
}

void apply_tokens(const log::Segment& segment, std::uint32_t count) {
  const TokenTable table(segment.log(), 0);
  const Position applied = segment.log().header().tokens.applied.load(seq_cst);  // SYNC(token)
  for (Position at = std::max(applied, segment.first()); at < segment.first() + count; ++at) {
    const auto index = static_cast<std::uint32_t>(at - segment.first());
    apply_intent(table, segment, segment.record_at(index), at);
  }
}

bool may_have_tokens(const Log& log, Sequence sequence) noexcept {
  return sequence <= log.header().tokens.last_segment.load(seq_cst);  // SYNC(token)
}

void apply_tokens_before_retiring(const log::Segment& segment) {
  Log& log = segment.log();
  if (may_have_tokens(log, segment.ref().sequence) &&
      segment.sealed_end() > log.header().tokens.applied.load(seq_cst)) {  // SYNC(token)
    apply_tokens(log);
  }
}

// Commits with the CAS. A new generation frees every producer's rows at once.
void set_token_window(Log& log, const TokenWindow& window) {
  if (window.lifetime < std::chrono::seconds(1) || window.lifetime > limits::token_lifetime ||
      window.per_producer < 1 || window.per_producer > limits::tokens_per_producer) {
    os::fail(Errc::invalid_argument,
             "that token window is outside the limits; choose 1 to 86,400 seconds, and 1 to 10,000 "
             "tokens for each producer");
  }
  auto& word = log.header().tokens.window;  // SYNC(token)
  for (;;) {
    const std::uint64_t seen = word.load(seq_cst);
    if (TokenTable(log, 0).window() == window) return;
    const std::uint64_t wanted =
        format::WindowSeconds::put(static_cast<std::uint64_t>(window.lifetime.count())) |
        format::WindowTokens::put(window.per_producer) |
        format::WindowGeneration::put(format::WindowGeneration::get(seen) + 1);
    if (word.replace(seen, wanted, seq_cst)) return;
  }
}

TokenInfo token_info(Log& log) {
  apply_tokens(log);
  const TokenTable table(log, os::wall_ms());
  TokenInfo info{.window = table.window(),
                 .added = log.header().tokens.added.load(relaxed),  // Only for show.
                 .repeated = log.header().tokens.repeated.load(relaxed)};
  for (std::uint32_t number = 0; number < format::token_levels; ++number) {
    for (const format::TokenRow& row : table.level(number)) {
      const RowKind kind = table.kind_of(row);
      info.producers += kind == RowKind::producer ? 1 : 0;
      info.tokens += kind == RowKind::token ? 1 : 0;
    }
  }
  return info;
}

}  // namespace shmq::dedup
