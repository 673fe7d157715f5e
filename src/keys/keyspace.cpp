#include "keys/keyspace.hpp"

#include "catalog/destroy.hpp"
#include "log/cut.hpp"

namespace shmq::keys {
namespace {

using format::Admission;

// Decides a new log's admission, by the CAS. Dying before that leaves it to the next opener.
bool admit(Keyspace& keyspace, Log& log) {
  auto& admission = log.header().admission;
  Admission seen = admission.load(seq_cst);  // SYNC(admission)
  if (seen == Admission::undecided) {
    Root* const root = keyspace.strings.root();
    if (root != nullptr) fence(*root);
    const Admission verdict =
        FoundString(keyspace, log.name()) ? Admission::refused : Admission::admitted;
    // The name may be free by a removal whose maker has not synced it yet.
    if (root != nullptr) keyspace.peer.after_commit([&] { make_durable(keyspace.strings); });
    log::mark_cut(log);
    if (admission.compare_exchange(seen, verdict, seq_cst)) {
      seen = verdict;
      if (seen == Admission::admitted && log.kind() == FileKind::stream) {
        keyspace.events.emit(EventClass::new_key, "new", log.name());
      }
    }
  }
  if (seen > Admission::refused) log.fail_corrupt("its admission is impossible");
  return seen == Admission::admitted;
}

}  // namespace

Keyspace::Keyspace(peers::Peer& of, pubsub::Broker& publisher) : peer(of), broker(publisher) {
  if (peer.is_durable()) strings.flush_request = make_flush_request(peer);
  peer.take_name = [this](std::string_view name, const auto& deadline, const auto& is_due) {
    take_name(*this, name, deadline, is_due);
    // Or a power loss after the log's deletion, which is always synced, would bring a string back.
    if (strings.known_root() != nullptr) sync_strings(strings);
  };
}

std::size_t remove_expired(Keyspace& keyspace, std::span<const std::string_view> names,
                           Transaction::Purpose purpose) {
  std::vector<std::string_view> removed;
  Transaction transaction(keyspace.strings.root(), purpose);
  do {
    removed.clear();
    const std::uint64_t now_ms = os::wall_ms();
    for (const std::string_view name : names) {
      if (!is_past(transaction.read(RecordKind::string, name).deadline(), now_ms)) continue;
      transaction.remove(transaction.reads() - 1);
      removed.push_back(name);
    }
  } while (!transaction.commit());
  for (const std::string_view name : removed)
    keyspace.events.emit(EventClass::expired, "expired", name);
  return removed.size();
}

void FoundString::check_deadline(Keyspace& keyspace, std::string_view name) {
  while (is_past(record_.deadline(), os::wall_ms())) {
    remove_expired(keyspace, {&name, 1});
    // If the root has been replaced meanwhile, the string has gone with it.
    if (keyspace.strings.known_root() != &pin_.root()) return static_cast<void>(record_ = {});
    pin_.renew();
    record_ = pin_.find(RecordKind::string, name);
  }
}

bool admit_or_destroy(Keyspace& keyspace, Log& log) {
  if (log.has_expired()) {
    if (!destroy_if_no_key(log) && catalog::destroy_log(log)) {
      keyspace.events.emit(EventClass::expired, "expired", log.name());
    }
    return false;
  }
  if (admit(keyspace, log)) return true;
  catalog::destroy_log(log);
  return false;
}

catalog::OpenLog open_key_log(Keyspace& keyspace, std::string_view name) {
  auto log = catalog::open_log(keyspace.peer, key_logs(), name);
  return log && admit_or_destroy(keyspace, *log) ? std::move(log) : nullptr;
}

// Each transaction reads before it asks `is_due`, so a late helper removes no newer string.
void take_name(Keyspace& keyspace, std::string_view name,
               const format::Shared<std::uint64_t>& deadline, const std::function<bool()>& is_due) {
  Root* const root = keyspace.strings.root();
  if (root != nullptr) fence(*root);
  for (Transaction removal(root); removal.read(RecordKind::string, name) && is_due();) {
    removal.remove();
    if (removal.commit()) break;
  }
  if (deadline.load(seq_cst) == 0) return;  // SYNC(expiry): both loads.
  keyspace.peer.do_housekeeping([&] {
    Transaction timer(&keyspace.strings.ensure_root());
    do {
      timer.read(RecordKind::timer, name);
      if (const DeadlineMs due = deadline.load(seq_cst); due != 0 && is_due()) timer.put("", due);
    } while (!timer.commit());
  });
}

}  // namespace shmq::keys
