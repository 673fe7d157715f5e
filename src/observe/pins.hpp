// Which living processes pin which of a log's segments. log/pin.hpp has the protocol.
#pragma once

#include <map>
#include <vector>

#include "observe/log_file.hpp"

namespace shmq::observe {

class Pins {
 public:
  Pins(const ObservedStore& observed, const LogFile& log);

  /// The processes that pin the segment with this sequence, in order.
  [[nodiscard]] std::vector<ProcessId> of(Sequence sequence) const;
  /// How many batches, reservations and calls under way each process has.
  [[nodiscard]] const std::map<ProcessId, std::uint64_t>& counts() const noexcept {
    return counts_;
  }
  /// Whether no further pin can be taken, so that every read and add fails.
  [[nodiscard]] bool are_exhausted() const noexcept { return total_ == limits::pins_per_stream; }

 private:
  struct Range {
    Sequence lowest = 0;
    Sequence highest = 0;  // Of this range and all that sort before it.
  };

  std::map<ProcessId, std::vector<Range>> ranges_;
  std::map<ProcessId, std::uint64_t> counts_;
  std::size_t total_ = 0;
};

}  // namespace shmq::observe
