#include "dedup/token_table.hpp"

#include "log/segment_table.hpp"
#include "log/sync.hpp"
#include "os/failure.hpp"

namespace shmq::dedup {
namespace {

using format::RowKind;
using format::TallyCount;
using format::TokenRow;

constexpr std::uint64_t level_bytes(std::uint32_t level) {
  return std::uint64_t{format::level_rows(level)} * sizeof(TokenRow);
}

// Where the search for a key begins in one part of a level. The key's place in the level as a whole
// is among these, which is where version 0.2 put it.
std::uint64_t place_in_part(format::Digest key, std::uint32_t level, std::uint32_t part) {
  const std::uint64_t size = format::part_rows(level);
  const std::uint64_t home = (key.low + level * key.high) % format::level_rows(level);
  return home / size == part ? home : part * size + (home + (part + 1) * (key.high >> 32)) % size;
}

// Upholds T2. An equal value is left alone: whatever changes it later is newer than this intent.
void write_field(format::SharedPair& field, std::uint64_t value, Position position) {
  for (;;) {
    const format::Pair seen = field.load();  // SYNC(token)
    if (seen.low == value || seen.high > position) return;
    if (field.replace(seen, {value, position + 1})) return;
  }
}

void write_key(TokenRow& row, format::Digest key, std::uint64_t expiry, Position position) {
  write_field(row.key_low, key.low, position);
  write_field(row.key_high, key.high, position);
  write_field(row.expiry, expiry, position);
}

}  // namespace

TokenTable::TokenTable(Log& log, std::uint64_t now_ms) : log_(log), now_ms_(now_ms) {
  const std::uint64_t word = log.header().tokens.window.load(seq_cst);  // SYNC(token)
  if (word == 0) return;
  window_ = {std::chrono::seconds(format::WindowSeconds::get(word)),
             format::WindowTokens::get32(word)};
  generation_ = format::WindowGeneration::get(word);
}

// The flag of a level is set before `growth` moves on to the next, so `growth` is read first.
std::uint32_t TokenTable::allocated_parts(std::uint32_t number) const {
  const format::TokenDirectory& tokens = log_.header().tokens;  // SYNC(limit): both words.
  const std::uint64_t growth = tokens.growth.load(seq_cst);
  return format::allocated_parts(number, growth, tokens.levels[number].load(seq_cst));
}

std::span<TokenRow> TokenTable::level(std::uint32_t number) const {
  const std::uint64_t rows = std::uint64_t{allocated_parts(number)} * format::part_rows(number);
  if (rows == 0) return {};
  const std::uint64_t word = log_.header().tokens.levels[number].load(seq_cst);  // SYNC(limit)
  const std::uint64_t offset = word / page_bytes * page_bytes;
  return {reinterpret_cast<TokenRow*>(log_.at(offset, rows * sizeof(TokenRow))), rows};
}

TokenRow& TokenTable::at(Row row) const {
  const std::span<TokenRow> rows = level(format::RowLevel::get32(row));
  if (format::RowInLevel::get(row) >= rows.size()) log_.fail_corrupt("a token is out of place");
  return rows[format::RowInLevel::get(row)];
}

RowKind TokenTable::kind_of(const TokenRow& row) const {
  const std::uint64_t expiry = value_of(row.expiry);
  const auto kind = static_cast<RowKind>(format::RowKindBits::get(expiry));
  if (kind == RowKind::origin) return kind;
  if (format::ExpiryGeneration::get(expiry) != generation_ ||
      format::ExpiryMs::get(expiry) <= now_ms_) {
    return RowKind::blank;
  }
  if (kind != RowKind::token) return kind;
  const std::uint64_t tally = value_of(row.tally);
  const std::uint64_t newest = value_of(at(format::TallyProducer::get32(tally)).tally);
  return TallyCount::get(newest - tally) < window_.per_producer ? kind : RowKind::blank;
}

template <class Test>
std::optional<TokenTable::Row> TokenTable::probe(format::Digest key, Test test) const {
  for (std::uint32_t number = 0; number < format::token_levels; ++number) {
    const std::span<TokenRow> rows = level(number);
    if (rows.empty()) break;
    for (std::uint32_t part = 0; part < rows.size() / format::part_rows(number); ++part) {
      const std::uint64_t place = place_in_part(key, number, part);
      for (std::uint32_t step = 0; step < format::token_probes; ++step) {
        const std::uint64_t index = (place + step) & (format::level_rows(number) - 1);
        const auto row = static_cast<Row>(format::RowLevel::put(number) | index);
        if (index < rows.size() && test(row, rows[index])) return row;
      }
    }
  }
  return std::nullopt;
}

std::optional<TokenTable::Row> TokenTable::find(format::Digest key, RowKind kind) const {
  return probe(key, [&](Row /*number*/, const TokenRow& row) {
    return value_of(row.key_low) == key.low && value_of(row.key_high) == key.high &&
           kind_of(row) == kind;
  });
}

TokenTable::Row TokenTable::find_free(format::Digest key, std::optional<Row> taken) const {
  const auto is_free = [&](Row number, const TokenRow& row) {
    return number != taken && kind_of(row) == RowKind::blank;
  };
  for (;;) {
    std::uint32_t number = 0;
    std::uint32_t parts = 0;
    while (number < format::token_levels &&
           (parts = allocated_parts(number)) == format::level_parts(number)) {
      ++number;
    }
    if (const auto row = probe(key, is_free)) return *row;
    add_part(number, parts);
  }
}

// Anyone can repeat each step, so dying here leaves nothing to repair.
void TokenTable::add_part(std::uint32_t number, std::uint32_t part) const {
  if (number == format::token_levels) {
    os::fail(Errc::limit_reached, log_.title() +
                                      " remembers as many tokens as it can, some two million; "
                                      "narrow its token window, or use fewer producers");
  }
  auto& word = log_.header().tokens.levels[number];  // SYNC(limit)
  // Otherwise no raise would show, and the caller would try for ever.
  if (log_.header().tokens.growth.load(seq_cst) >= format::GrowthLevel::put(number + 1) &&
      (word.load(seq_cst) & format::level_is_allocated) == 0) {
    log_.fail_corrupt("its token table has an impossible size");
  }
  if (word.load(seq_cst) == 0) word.replace(0, log_.allocate_extent(level_bytes(number)), seq_cst);
  const std::uint64_t offset = word.load(seq_cst) / page_bytes * page_bytes;
  log_.preallocate(offset, level_bytes(number) / format::level_parts(number) * (part + 1));
  log::sync_all(log_);  // Before any intent names a row in the new part.
  if (part + 1 == format::level_parts(number)) {
    word.fetch_or(format::level_is_allocated, seq_cst);
  } else {
    log_.header().tokens.growth.raise(format::GrowthLevel::put(number) |  // SYNC(limit)
                                      format::GrowthParts::put(part + 1));
  }
}

void TokenTable::apply(const format::TokenIntent& intent, Position position, Id id) const {
  TokenRow& source = at(intent.source_row);
  write_key(source, intent.source, intent.expiry, position);
  if (format::RowKindBits::get(intent.expiry) == static_cast<std::uint8_t>(RowKind::origin)) {
    write_field(source.first, intent.token.low, position);
    write_field(source.second, intent.token.high, position);
    return;
  }
  write_field(source.tally, TallyCount::put(intent.count), position);

  TokenRow& row = at(intent.token_row);
  const std::uint64_t expiry =
      (intent.expiry & ~format::RowKindBits::put(format::RowKindBits::max)) |
      format::RowKindBits::put(static_cast<std::uint8_t>(RowKind::token));
  write_field(row.tally,
              format::TallyProducer::put(intent.source_row) | TallyCount::put(intent.count),
              position);
  write_key(row, intent.token, expiry, position);
  write_field(row.first, id.ms, position);
  write_field(row.second, id.seq, position);
}

void TokenTable::forget_from(Position end) const {
  format::TokenDirectory& tokens = log_.header().tokens;  // The caller's alone, so relaxed.
  for (std::uint32_t number = 0; number < format::token_levels; ++number) {
    for (TokenRow& row : level(number)) {
      const std::array fields{&row.key_low, &row.key_high, &row.expiry,
                              &row.tally,   &row.first,    &row.second};
      const auto is_lost = [end](const format::SharedPair* field) {
        return field->high.load(relaxed) > end;
      };
      if (std::ranges::none_of(fields, is_lost)) continue;
      for (format::SharedPair* field : fields) field->store({});
    }
  }
  tokens.applied.store(0, relaxed);
  if (!level(0).empty()) tokens.last_segment.raise(log::tail_ref(log_).sequence);
}

}  // namespace shmq::dedup
