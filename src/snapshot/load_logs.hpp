// Building a stream or a list from its records, in a store that nobody else uses. Each gets
// whatever capacity its content takes, and keeps all; the Workshop then gives it its own settings.
#pragma once

#include <shmq/store.hpp>

#include "group/view.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/records.hpp"

namespace shmq::snapshot {

class StreamLoader {
 public:
  StreamLoader(peers::Peer& workshop, const StreamKey& stream);

  void add(const SavedToken& token);
  void add(const SavedGroup& saved);
  void add(const SavedConsumer& consumer);
  void add(const SavedEntry& entry);
  void add(const SavedPending& pending);
  void add(const GroupPlace& place);
  void finish();

 private:
  struct NewGroup {
    group::View view;
    std::vector<format::Owner> consumers{};
    bool is_placed = false;
  };

  void append(const Message& message, Id id);
  void remove_if_gone();

  catalog::OpenLog log_;
  Id last_id_;
  Id max_removed_id_;
  std::uint64_t entries_added_;
  std::vector<NewGroup> groups_;
  format::Position end_ = 0;
  bool newest_is_gone_ = false;
  std::vector<Field> fields_;
  Footprint footprint_;
};

class ListLoader {
 public:
  ListLoader(Store workshop, const ListKey& list);

  void add(const SavedElement& element);

 private:
  void reopen();

  Store workshop_;
  std::string name_;
  std::uint64_t capacity_;
  std::optional<List> list_;
  Footprint footprint_;
};

}  // namespace shmq::snapshot
