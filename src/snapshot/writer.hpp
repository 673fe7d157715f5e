// Records into a new file, in checksummed blocks.
#pragma once

#include <functional>

#include "os/user_file.hpp"
#include "snapshot/grammar.hpp"

namespace shmq::snapshot {

class Writer {
 public:
  Writer(os::NewFile& file, std::function<void()> after_block);

  /// Throws Malformed at what a RecordReader would refuse.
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
  std::string block_;           // With room for its size in front.
  std::uint64_t offset_ = 0;    // Where it goes.
  std::uint64_t checksum_ = 0;  // Of the one before.
};

}  // namespace shmq::snapshot
