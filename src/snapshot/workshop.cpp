#include "snapshot/workshop.hpp"

#include <sys/stat.h>

#include "catalog/open.hpp"
#include "log/sync.hpp"
#include "observe/observed_store.hpp"
#include "os/failure.hpp"

namespace shmq::snapshot {
namespace {

// As the real store's, so that whoever may load into that can clear up after a death.
Store open_workshop(const peers::Peer& destination) {
  const os::Access access = destination.access();
  StoreOptions options{.mode = access.mode | S_IRUSR | S_IWUSR, .sync = SyncPolicy::never()};
  if (access.group) options.group = std::to_string(*access.group);
  return Store::open((destination.directory().path() / format::staging_directory_name).native(),
                     options);
}

std::uint64_t setting(std::uint64_t value, Number chosen) {
  return value | (chosen != Chosen::by_default ? format::setting_chosen : 0);
}

std::uint32_t configured_bit(format::Setting which, Number chosen) {
  return chosen == Chosen::by_setter ? static_cast<std::uint32_t>(which) : 0;
}

[[noreturn]] void fail_workshop_gone() {
  os::fail(Errc::removed, "the store's files were removed during the load");
}

}  // namespace

bool is_taken(keys::Keyspace& keyspace, Bytes name) {
  if (keys::FoundString(keyspace, name)) return true;
  const auto log = keys::open_key_log(keyspace, name);
  return log && keys::exists(*log);
}

Workshop::Tenancy::Tenancy(const peers::Peer& destination)
    : folder_(destination.directory().path()) {
  const auto status = folder_.status(format::store_file_name);
  if (!status) fail_workshop_gone();
  lock_ = os::ByteLock::try_take(destination.directory(), format::store_file_name, status->inode,
                                 format::loader_byte)
              .lock;
  if (!lock_) {
    os::fail(Errc::in_use, "another snapshot is being loaded into the store " +
                               os::quote(folder_.path().native()) + "; wait for it");
  }
  observe::clear_staging_directory(folder_);
}

Workshop::Tenancy::~Tenancy() {
  os::best_effort([&] { observe::clear_staging_directory(folder_); });
}

Workshop::Workshop(detail::StoreState& destination)
    : destination_(destination),
      tenancy_(destination.peer),
      store_(open_workshop(destination.peer)),
      peer_(store_.path(), destination.peer.access()) {}

void Workshop::expect(const LogKey& key, Policy policy, Number policy_chosen) {
  products_.push_back({std::string(key.name), key.deadline,
                       setting(key.capacity, key.capacity_chosen),
                       setting(static_cast<std::uint8_t>(policy), policy_chosen),
                       configured_bit(format::Setting::capacity, key.capacity_chosen) |
                           configured_bit(format::Setting::policy, policy_chosen)});
}

std::vector<std::string> Workshop::deliver(const Keys* replacing) {
  const std::vector<Product> products = std::exchange(products_, {});
  for (const Product& product : products) make_ready(product);
  std::vector<std::string> taken;
  for (const Product& product : products) {
    if (!move_in(product, replacing)) taken.push_back(product.name);
  }
  return taken;
}

// Makes the file one of the real store's. Nobody else can see it, so every store is relaxed.
void Workshop::make_ready(const Product& product) {
  const auto log = catalog::open_log(peer_, keys::key_logs(), product.name);
  if (!log) fail_workshop_gone();
  format::StreamHeader& header = log->header();
  header.capacity.store(product.capacity, format::relaxed);
  if (log->kind() == format::FileKind::stream) {
    header.policy.store(product.policy, format::relaxed);
  }
  header.configured.store(product.configured, format::relaxed);
  header.deadline.store(product.deadline, format::relaxed);
  header.admission.store(format::Admission::undecided, format::relaxed);
  header.identity.store = destination_.peer.store_id();
  header.durability.session.store(destination_.peer.session(), format::relaxed);
  log::sync_all(*log);
}

bool Workshop::move_in(const Product& product, const Keys* replacing) {
  keys::Keyspace& keyspace = destination_.keyspace;
  const std::string file_name = format::log_file_name(format::FileKind::stream, product.name);
  do {
    if (!peer_.directory().open(file_name)) fail_workshop_gone();
    if (replacing != nullptr) replacing->remove(product.name);
    const auto log = keys::open_key_log(keyspace, product.name);
    const bool is_free =
        !keys::FoundString(keyspace, product.name) && (!log || keys::give_way(*log));
    if (!is_free && replacing == nullptr) return false;
  } while (!rename_in(product, file_name));
  // This admits it, unless a string has come first.
  return keys::open_key_log(keyspace, product.name) || !keys::FoundString(keyspace, product.name);
}

// Its timer comes first, in a turn that keeps reapers from dropping that as unfounded.
bool Workshop::rename_in(const Product& product, const std::string& file_name) {
  std::optional<keys::WriterLock> writer;
  if (product.deadline != 0) {
    keys::ensure_timer(writer.emplace(destination_.keyspace.strings), product.name,
                       product.deadline);
  }
  return destination_.peer.directory().rename_if_free(
      std::string(format::staging_directory_name) + '/' + file_name, file_name);  // The commit.
}

}  // namespace shmq::snapshot
