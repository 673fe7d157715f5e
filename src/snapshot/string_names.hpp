// Finds two strings of one name in a snapshot, in bounded memory. Strings come in no order that a
// reader could rely on, so each is compared only with the others of its run.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "format/hash.hpp"
#include "snapshot/records.hpp"

namespace shmq::snapshot {

class StringNames {
 public:
  /// For each record in turn. Throws Malformed at the end of a run that has a name twice.
  void see(const Record& record) {
    if (const auto* string = std::get_if<StringKey>(&record)) {
      const format::Digest digest = format::digest(string->name);
      run_.emplace_back(digest.low, digest.high);
    }
    if (run_.size() < longest_run && !std::holds_alternative<Closing>(record)) return;
    std::ranges::sort(run_);
    require(std::ranges::adjacent_find(run_) == run_.end(), "two keys have one name");
    run_.clear();
  }

 private:
  static constexpr std::size_t longest_run = std::size_t{1} << 20;

  std::vector<std::pair<Number, Number>> run_;
};

}  // namespace shmq::snapshot
