// Where a load builds streams and lists out of sight: a store of its own inside the real one.
//
// A key commits when its finished file is renamed into the real store. Dying before that leaves the
// workshop, which the next load clears, as do a repair and the removal of the store.
#pragma once

#include <shmq/store.hpp>

#include "api/state.hpp"
#include "os/folder.hpp"
#include "snapshot/records.hpp"

namespace shmq::snapshot {

/// Whether the name is a key's. Unlike Keys::exists(), it causes no event.
bool is_taken(keys::Keyspace& keyspace, Bytes name);

class Workshop {
 public:
  /// Throws Errc::in_use if another load has it.
  explicit Workshop(detail::StoreState& destination);

  [[nodiscard]] const Store& store() const noexcept { return store_; }
  [[nodiscard]] peers::Peer& peer() noexcept { return peer_; }

  /// Notes a key that is about to be built, with the settings that it is to have in the end.
  void expect(const LogKey& key, Policy policy = {}, Number policy_chosen = Chosen::by_default);
  /// Moves them all into the real store, where `replacing`, if given, first deletes what is in the
  /// way. Returns the names that were taken.
  std::vector<std::string> deliver(const Keys* replacing);

 private:
  /// The right to the directory, which is cleared before and after.
  class Tenancy {
   public:
    explicit Tenancy(const peers::Peer& destination);
    Tenancy(const Tenancy&) = delete;
    Tenancy& operator=(const Tenancy&) = delete;
    ~Tenancy();

   private:
    os::Folder folder_;
    std::unique_ptr<os::ByteLock> lock_;
  };

  struct Product {
    std::string name;
    // As in its header.
    std::uint64_t deadline = 0;
    std::uint64_t capacity = 0;
    std::uint64_t policy = 0;
    std::uint32_t configured = 0;
  };

  void make_ready(const Product& product);
  bool move_in(const Product& product, const Keys* replacing);
  bool rename_in(const Product& product, const std::string& file_name);

  detail::StoreState& destination_;
  Tenancy tenancy_;
  Store store_;
  peers::Peer peer_;
  std::vector<Product> products_;
};

}  // namespace shmq::snapshot
