// Copying the strings as they were at one moment. Their file is only ever appended to, so that
// moment is the end of its records. The file's index has moved on, so the saver makes one of its
// own.
#pragma once

#include <functional>

#include "keys/strings.hpp"

namespace shmq::snapshot {

class StringsAtCut {
 public:
  /// Keeps the pages of the present file, even if writers replace it.
  explicit StringsAtCut(keys::Strings& strings);

  /// Visits each string once, expired or not, in no order.
  void for_each(const std::function<void(const keys::Record&)>& visit) const;

 private:
  template <class Visit>
  void for_each_record(Visit visit) const;

  keys::ReadGuard reading_;
  std::uint64_t end_;
};

}  // namespace shmq::snapshot
