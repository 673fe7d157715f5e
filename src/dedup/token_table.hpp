// The rows of a stream's token table: finding a key or a free row, and applying a token intent.
// tokens.hpp says when that is safe.
#pragma once

#include <optional>
#include <span>

#include "log/log.hpp"

namespace shmq::dedup {

class TokenTable {
 public:
  using Row = std::uint32_t;

  /// Rows are judged by the window as it is now, and by this time.
  TokenTable(Log& log, std::uint64_t now_ms);

  [[nodiscard]] const TokenWindow& window() const noexcept { return window_; }
  [[nodiscard]] std::uint64_t generation() const noexcept { return generation_; }
  /// The rows of this level that are allocated so far.
  [[nodiscard]] std::span<format::TokenRow> level(std::uint32_t number) const;
  [[nodiscard]] format::TokenRow& at(Row row) const;
  /// RowKind::blank if the row is free.
  [[nodiscard]] format::RowKind kind_of(const format::TokenRow& row) const;

  [[nodiscard]] std::optional<Row> find(format::Digest key, format::RowKind kind) const;
  /// A free row for this key, other than `taken`. Adds a part if need be.
  [[nodiscard]] Row find_free(format::Digest key, std::optional<Row> taken = {}) const;
  /// Applies the intent of the record at `position`, whose batch ends with `id`.
  void apply(const format::TokenIntent& intent, Position position, Id id) const;

  /// For recovery: drops what the lost records from `end` up have written, and has the surviving
  /// intents applied again.
  void forget_from(Position end) const;

 private:
  template <class Test>
  std::optional<Row> probe(format::Digest key, Test test) const;
  [[nodiscard]] std::uint32_t allocated_parts(std::uint32_t number) const;
  void add_part(std::uint32_t number, std::uint32_t part) const;

  Log& log_;
  std::uint64_t now_ms_;
  TokenWindow window_;
  std::uint64_t generation_ = 0;
};

inline std::uint64_t value_of(const format::SharedPair& field) noexcept {
  return field.low.load(seq_cst);  // SYNC(token)
}

}  // namespace shmq::dedup
