// Rows about entries, which a saver writes before the cut and reads after it. They are in memory
// while they are few, and otherwise in a temporary file beside the snapshot.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "format/stream_file.hpp"
#include "os/user_file.hpp"

namespace shmq::snapshot {

class Spill {
 public:
  struct Row {
    Position position = 0;
    format::Pair value;
  };
  /// Consecutive rows, whose positions rise.
  struct Run {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };

  class Reader {
   public:
    Reader(const Spill& spill, Run run) noexcept : spill_(&spill), unread_(run) {}
    /// Returns the value at this position. Positions must not fall from one call to the next.
    std::optional<format::Pair> find(Position position);

   private:
    const Spill* spill_;
    Run unread_;
    std::vector<Row> rows_;
    std::size_t next_ = 0;
  };

  explicit Spill(std::filesystem::path snapshot) : snapshot_(std::move(snapshot)) {}

  [[nodiscard]] std::uint64_t size() const noexcept { return written_ + newest_.size(); }
  void add(const Row& row);

 private:
  /// Fills `rows` with one or more rows from the start of `run`, which must not be empty.
  void read(Run run, std::vector<Row>& rows) const;

  std::filesystem::path snapshot_;
  std::optional<os::NewFile> file_;  // Never committed.
  std::uint64_t written_ = 0;
  std::vector<Row> newest_;
};

}  // namespace shmq::snapshot
