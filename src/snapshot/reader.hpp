// Records out of a file that may hold anything. It keeps one block in memory, and returns nothing
// that has not passed its block's checksum and the grammar.
#pragma once

#include <optional>

#include "os/file.hpp"
#include "snapshot/grammar.hpp"
#include "snapshot/string_names.hpp"

namespace shmq::snapshot {

class RecordReader {
 public:
  /// Throws Errc::foreign_file or version_mismatch.
  RecordReader(const os::File& file, const SnapshotOptions& options, SnapshotProgress::Phase phase);

  /// Good until the next call. Empty after the Closing. Throws Errc::corrupt.
  std::optional<Record> next();
  [[nodiscard]] SnapshotSummary summary() const;

 private:
  void read_block();
  void read(std::uint64_t offset, std::span<char> into) const;
  [[noreturn]] void fail_damaged(const char* fault) const;

  const os::File& file_;
  const SnapshotOptions& options_;
  SnapshotProgress::Phase phase_;
  std::uint64_t size_;
  std::uint64_t block_offset_ = 0;
  std::uint64_t offset_ = 0;  // Of the next block.
  std::uint64_t checksum_ = 0;
  std::string block_;
  Bytes rest_;
  Grammar grammar_;
  StringNames strings_;  // Only while checking, which comes before any load.
};

}  // namespace shmq::snapshot
