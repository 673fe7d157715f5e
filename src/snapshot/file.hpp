// A snapshot's file: a header, and then records in checksummed blocks. The writer and the reader
// each keep one block in memory, and pass every record through the Grammar.
#pragma once

#include <functional>
#include <optional>

#include "os/user_file.hpp"
#include "snapshot/grammar.hpp"

namespace shmq::snapshot {

class Writer {
 public:
  Writer(os::NewFile& file, std::function<void()> after_block);

  /// Throws Malformed for a record that a RecordReader would refuse.
  void put(const Record& record);
  /// Closes the snapshot and commits its file.
  SnapshotSummary finish();

  [[nodiscard]] std::uint64_t size() const noexcept { return offset_ + block_.size(); }
  [[nodiscard]] bool has_log(Bytes name) const { return grammar_.has_log(name); }

 private:
  void end_block();

  os::NewFile& file_;
  std::function<void()> after_block_;
  Grammar grammar_;
  std::string block_;           // It begins with space for its size.
  std::uint64_t offset_ = 0;    // Where `block_` goes in the file.
  std::uint64_t checksum_ = 0;  // Of the previous block.
};

/// The file may hold anything. No record is returned before its block's checksum has been checked.
class RecordReader {
 public:
  /// Throws Errc::foreign_file or version_mismatch.
  RecordReader(const os::File& file, const SnapshotOptions& options, SnapshotProgress::Phase phase);

  /// The record is valid until the next call. Empty after the Closing. Throws Errc::corrupt.
  std::optional<Record> next();
  [[nodiscard]] SnapshotSummary summary() const;

 private:
  void check_string_names(const Record& record);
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
  std::vector<std::pair<Number, Number>> name_digests_;  // Of the current run of strings.
};

}  // namespace shmq::snapshot
