// Builds streams and lists from records, in a staging directory. A load takes the records from a
// snapshot, and a repair derives them from a damaged file. Both keep to the Grammar's order.
//
// While a key is being built it has the policy keep_all and whatever capacity its content takes, so
// that nothing is recycled. It gets its own settings in finish().
#pragma once

#include <functional>

#include <shmq/store.hpp>

#include "api/state.hpp"
#include "observe/observed_store.hpp"
#include "os/failure.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/records.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::snapshot {

/// The options that give a new store this mode and group.
StoreOptions options_for(const os::Access& access);

/// A private store inside the real one, where a load or a repair builds new files. A file commits
/// when it is renamed into the real store. Dying before that leaves the directory, which the next
/// load or repair clears, as does the removal of the store. This clears it before and after its
/// use, so the caller must lock out other loads and repairs.
class StagingDirectory : boost::noncopyable {
 public:
  explicit StagingDirectory(const std::filesystem::path& store) : store_(store) {
    observe::clear_staging_directory(store_);
  }
  ~StagingDirectory() {
    os::best_effort([&] { observe::clear_staging_directory(store_); });
  }

  [[nodiscard]] std::filesystem::path path() const {
    return store_.path() / format::staging_directory_name;
  }
  /// The path of a staged file, relative to the real store.
  [[nodiscard]] static std::string relative_path(const std::string& file_name) {
    return std::string(format::staging_directory_name) + '/' + file_name;
  }

 private:
  os::Folder store_;
};

class Builder {
 public:
  /// A stream or a list, with the settings that finish() gives it.
  struct StagedLog {
    std::string name;
    Number deadline = 0;
    Number capacity = 0;
    Number capacity_chosen = 0;
    Number policy = 0;
    Number policy_chosen = 0;
    format::Companions companions{};
  };

  Builder(const StagingDirectory& staging, const os::Access& access);

  /// The staging store's keys, for writing strings and timers there.
  [[nodiscard]] keys::Keyspace& keyspace() noexcept { return state_.keyspace; }

  void add(const StreamKey& stream);
  void add(const SavedCompanions& saved) { staged_.back().companions = {saved.word}; }
  void add(const SavedToken& token);
  void add(const SavedGroup& saved);
  void add(const SavedConsumer& consumer);
  void add(const SavedEntry& entry);
  void add(const SavedPending& pending);
  void add(const GroupPlace& place);
  void add(const ListKey& list);
  void add(const SavedElement& element, Side side = Side::right);

  /// Completes and syncs the logs that were added since the last call, and returns them. `amend`
  /// may change each header before the sync.
  std::vector<StagedLog> finish(const std::function<void(format::StreamHeader&)>& amend = {});

 private:
  struct NewGroup {
    group::View view;
    std::vector<format::Owner> consumers{};
    bool is_placed = false;
  };

  void begin_key(const LogKey& key, Number policy, Number policy_chosen);
  void end_key();
  void append(const Message& message, const SavedEntry& entry);
  void remove_if_gone();
  void reopen_list();

  Store store_;
  detail::StoreState state_;
  std::vector<StagedLog> staged_;

  // The key that is being built, which is either `log_` or `list_`.
  catalog::OpenLog log_;
  std::optional<List> list_;
  std::uint64_t capacity_ = 0;  // The key's capacity while it is being built.
  Footprint footprint_;

  StreamKey stream_;  // Its name is not valid after add().
  std::vector<NewGroup> groups_;
  Position end_ = 0;
  bool newest_is_gone_ = false;
  std::vector<Field> fields_;
};

}  // namespace shmq::snapshot
