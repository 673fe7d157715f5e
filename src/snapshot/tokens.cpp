#include "snapshot/tokens.hpp"

#include "dedup/token_table.hpp"

namespace shmq::snapshot {
namespace {

using format::RowKind;
using format::TallyCount;
using format::TokenRow;

// By T2, a field that no token intent from `end` up has written still holds what it did at `end`.
std::optional<SavedToken> token_before(const dedup::TokenTable& table, const TokenRow& row,
                                       Position end) {
  if (table.kind_of(row) != RowKind::token) return std::nullopt;
  bool is_later = false;
  const auto read = [&](const format::SharedPair& field) {
    const format::Pair pair = field.load();  // SYNC(token)
    is_later = is_later || pair.high > end;
    return pair.low;
  };
  const std::uint64_t tally = read(row.tally);
  const TokenRow& producer = table.at(format::TallyProducer::get32(tally));
  const SavedToken token{.producer_low = read(producer.key_low),
                         .producer_high = read(producer.key_high),
                         .token_low = read(row.key_low),
                         .token_high = read(row.key_high),
                         .count = TallyCount::get(tally),
                         .end_ms = format::ExpiryMs::get(read(row.expiry)),
                         .id = {read(row.first), read(row.second)}};
  return is_later ? std::nullopt : std::optional(token);
}

// Writes the field as if before the first entry, so that any token intent may overwrite it.
void seed(format::SharedPair& field, std::uint64_t value) { field.store({value, 0}); }

void seed_key(const dedup::TokenTable& table, TokenRow& row, format::Digest key, RowKind kind,
              std::uint64_t end_ms) {
  seed(row.key_low, key.low);
  seed(row.key_high, key.high);
  seed(row.expiry, format::ExpiryMs::put(end_ms) |
                       format::ExpiryGeneration::put(table.generation()) |
                       format::RowKindBits::put(static_cast<std::uint8_t>(kind)));
}

}  // namespace

void save_tokens(Log& log, Position end, Writer& out) {
  const dedup::TokenTable table(log, os::wall_ms());
  for (std::uint32_t level = 0; level < format::token_levels; ++level) {
    for (const TokenRow& row : table.level(level)) {
      if (const auto token = token_before(table, row, end)) out.put(*token);
    }
  }
}

void load_token(Log& log, const SavedToken& token) {
  const std::uint64_t now_ms = os::wall_ms();
  const dedup::TokenTable table(log, now_ms);
  const format::Digest key{token.token_low, token.token_high};
  if (token.end_ms <= now_ms || table.find(key, RowKind::token)) return;

  // The producer's row has the newest count of its tokens, and outlasts them all.
  const format::Digest name{token.producer_low, token.producer_high};
  const auto known = table.find(name, RowKind::producer);
  const dedup::TokenTable::Row source = known ? *known : table.find_free(name);
  TokenRow& producer = table.at(source);
  const std::uint64_t end_ms = known ? format::ExpiryMs::get(dedup::value_of(producer.expiry)) : 0;
  seed_key(table, producer, name, RowKind::producer, std::max(end_ms, token.end_ms));
  if (!known ||
      TallyCount::get(token.count - dedup::value_of(producer.tally)) <= TallyCount::max / 2) {
    seed(producer.tally, token.count);
  }

  TokenRow& row = table.at(table.find_free(key, source));
  seed_key(table, row, key, RowKind::token, token.end_ms);
  seed(row.tally, format::TallyProducer::put(source) | TallyCount::put(token.count));
  seed(row.first, token.id.ms);
  seed(row.second, token.id.seq);
}

}  // namespace shmq::snapshot
