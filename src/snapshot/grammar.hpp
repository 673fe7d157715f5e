// Which record may follow which, and with what values. A loader may trust all that it accepts, and
// a saver writes nothing else.
#pragma once

#include <set>
#include <string>
#include <vector>

#include <shmq/snapshot.hpp>

#include "snapshot/records.hpp"

namespace shmq::snapshot {

class Grammar {
 public:
  /// Throws Malformed.
  void accept(const Record& record);

  [[nodiscard]] bool is_closed() const noexcept { return stage_ == Stage::closed; }
  [[nodiscard]] bool has_log(Bytes name) const { return log_names_.contains(name); }
  /// The fields `bytes` and `expired` are left at zero.
  [[nodiscard]] const SnapshotSummary& summary() const noexcept { return summary_; }
  [[nodiscard]] Number keys() const noexcept {
    return summary_.streams + summary_.lists + summary_.strings;
  }

 private:
  using Names = std::set<std::string, std::less<>>;
  enum class Stage : std::uint8_t {
    unopened,
    between_keys,
    tokens,
    groups,
    entries,
    places,
    empty_list,
    list,
    strings,
    closed
  };
  struct StreamSoFar {
    Id last_id;
    Id previous;
    Number entries = 0;
    Number next_group = 0;  // The lowest group that a SavedPending or a GroupPlace may name.
    Names groups{};
    std::vector<Names> consumers{};
  };

  void check(const Opening& opening);
  void check(const StreamKey& stream);
  void check(const SavedCompanions& companions);
  void check(const SavedToken& token);
  void check(const SavedGroup& group);
  void check(const SavedConsumer& consumer);
  void check(const SavedEntry& entry);
  void check(const SavedPending& pending);
  void check(const GroupPlace& place);
  void check(const ListKey& list);
  void check(const SavedElement& element);
  void check(const StringKey& string);
  void check(const Closing& closing);

  void advance(Stage earliest, Stage next);
  void end_key();
  void begin_log(const LogKey& key, Stage next);
  void take_group(Number group);

  Stage stage_ = Stage::unopened;
  SnapshotSummary summary_;
  Names log_names_;
  StreamSoFar stream_;
};

}  // namespace shmq::snapshot
