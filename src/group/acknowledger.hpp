// Acknowledging by ID. Each entry commits by itself, with the CAS on its cell. Dying after it can
// leave a writer that waits for room to its tick.
#pragma once

#include <optional>

#include "group/ledger.hpp"
#include "log/wait_list.hpp"
#include "log/walker.hpp"

namespace shmq::group {

/// For one call's worth of IDs. Those that come in the stream's order need no search.
class Acknowledger {
 public:
  /// `expected` is where the first ID probably is, and is moved along; a blank one will do.
  Acknowledger(const View& group, log::Place& expected)
      : group_(group), cursor_(group.cursor()), expected_(expected), pin_(group.log()) {
    placed_ = expected.link != 0 && walker_.try_resume(expected);
  }

  /// False if the entry was not pending.
  bool acknowledge(Id id) {
    if (!(placed_ && steps_over(id)) && !find(id)) return false;
    expected_ = walker_.place();
    if (!ledger_ || ledger_->segment().ref() != walker_.segment().ref()) {
      ledger_.emplace(group_, walker_.segment(), cursor_);
    }
    if (!ledger_->acknowledge(walker_.index() - 1)) return false;
    if (log::has_waiters(group_.log().front().for_room)) [[unlikely]]
      announce_if_consumed();
    return true;
  }

 private:
  bool steps_over(Id id) {
    const auto record = walker_.next();
    return record && record->id == id;
  }
  bool find(Id id);
  void announce_if_consumed() const;

  const View& group_;
  Cursor cursor_;
  log::Place& expected_;
  log::Pin pin_;
  log::Walker walker_{pin_};
  std::optional<Ledger> ledger_;
  bool placed_ = false;
};

}  // namespace shmq::group
