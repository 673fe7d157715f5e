#include "snapshot/salvage.hpp"

#include <sys/stat.h>

#include "keys/transaction.hpp"
#include "observe/audit.hpp"
#include "observe/strings.hpp"
#include "os/clock.hpp"
#include "snapshot/coding.hpp"

namespace shmq::snapshot {
namespace {

// Describes one group as records, while the surviving entries go by.
class GroupSalvager {
 public:
  GroupSalvager(const observe::GroupRescue& group, Number number, Builder& out)
      : group_(group),
        pending_(group.pending),
        place_{
            .group = number, .after = group.image.after, .last_delivered_id = group.image.after} {
    out.add(SavedGroup{group.image.name});
    for (const auto& [owner, consumer] : group.image.consumers) {
      out.add(SavedConsumer{number, consumer.name, consumer.holder != 0 ? 1U : 0U,
                            std::min(max_ms, consumer.seen_ms),
                            std::min(max_ms, consumer.active_ms)});
      numbers_.emplace(owner, SavedPending::first_consumer + numbers_.size());
    }
  }

  // Call it after the entry has been added.
  void see(const observe::Rescued& found, Builder& out) {
    if (found.position < group_.next) {
      place_.entries_read = ++place_.passed;
      place_.last_delivered_id = std::max(place_.last_delivered_id, found.entry.id());
    }
    for (; !pending_.empty() && pending_.front().position <= found.position;
         pending_ = pending_.subspan(1)) {
      if (pending_.front().position == found.position) out.add(describe(pending_.front().delivery));
    }
  }

  [[nodiscard]] const GroupPlace& place() const noexcept { return place_; }

 private:
  // An unowned entry's time says when it is due. Any other time in the future is damage.
  [[nodiscard]] SavedPending describe(const format::DeliveryState& delivery) const {
    if (format::is_unowned(delivery.owner))
      return {place_.group, unowned_number(delivery.owner), delivery.delivered_ms,
              delivery.deliveries};
    return {place_.group, numbers_.at(delivery.owner),
            std::min(delivery.delivered_ms, os::wall_ms()), delivery.deliveries};
  }

  const observe::GroupRescue& group_;
  std::span<const observe::PendingDelivery> pending_;  // Those whose entries are still to come.
  GroupPlace place_;
  std::map<format::Owner, Number> numbers_;
};

// The audit does not check the window, so an impossible one is replaced by the default.
TokenWindow salvage_token_window(const format::StreamHeader& header) {
  const std::uint64_t word = observe::peek(header.tokens.window);
  const Number seconds = format::WindowSeconds::get(word);
  const std::uint32_t tokens = format::WindowTokens::get32(word);
  if (!is_possible_token_window(seconds, tokens)) return {};
  return {std::chrono::seconds(seconds), tokens};
}

void salvage_stream(const observe::ObservedStore& store, observe::LogFile& log,
                    const observe::Audit& audit, const LogKey& key, Builder& out) {
  const bool is_lost = audit.settings_are_lost;
  const TokenWindow window = salvage_token_window(log.header());
  out.add(StreamKey{.key = key,
                    .policy = static_cast<Number>(is_lost ? Policy::keep_all : log.policy()),
                    .policy_chosen = is_lost ? Chosen::by_opener
                                             : how_chosen(log.header(), format::Setting::policy),
                    .last_id = audit.last_id,
                    .entries_added = audit.good,
                    .max_removed_id = {},
                    .token_seconds = static_cast<Number>(window.lifetime.count()),
                    .tokens_per_producer = window.per_producer});
  out.add(SavedCompanions{observe::peek(log.header().companions)});
  std::vector<GroupSalvager> groups;
  for (const observe::GroupRescue& group : audit.groups)
    groups.emplace_back(group, groups.size(), out);
  std::string body;
  observe::audit_log(store, log, [&](const observe::Rescued& found) {
    SavedEntry entry = encode_entry(found.entry, body);
    if (entry.body.empty()) entry.kind = SavedEntry::raw;  // Damage can leave it with no field.
    out.add(entry);
    for (GroupSalvager& group : groups) group.see(found, out);
  });
  for (const GroupSalvager& group : groups) out.add(group.place());
}

void salvage_log(const observe::ObservedStore& store, observe::LogFile log, Builder& out) {
  const observe::Audit audit = observe::audit_log(store, log);
  const std::string name = log.name();
  // A key whose settings are lost gets twice the capacity that it has been using.
  LogKey key{name, observe::peek(log.header().deadline),
             std::min(limits::max_capacity, 2 * log.file().status().memory + limits::min_capacity),
             Chosen::by_opener};
  if (!audit.settings_are_lost) {
    key.capacity = log.capacity();
    key.capacity_chosen = how_chosen(log.header(), format::Setting::capacity);
  }
  if (log.is_list()) {
    out.add(ListKey{key});
    observe::audit_log(store, log, [&](const observe::Rescued& found) {
      out.add(SavedElement{found.entry.is_raw() ? found.entry[payload_field] : ""},
              found.is_left ? Side::left : Side::right);
    });
  } else {
    salvage_stream(store, log, audit, key, out);
  }
  out.finish();
}

void salvage_strings(const observe::ObservedStore& store, const os::File& file,
                     keys::Keyspace& out) {
  observe::read_strings(store, file, observe::Depth::verify, [&](const format::KeyContent& record) {
    keys::Transaction transaction(&out.strings.ensure_root());
    do {
      transaction.read(record.kind, record.name);
      transaction.put(record.value, record.deadline);
    } while (!transaction.commit());
  });
  keys::sync_with_mark(out.strings);
}

}  // namespace

void salvage(const observe::ObservedStore& store, const std::string& file_name,
             const StagingDirectory& staging) {
  Builder builder(staging, {S_IRUSR | S_IWUSR, std::nullopt});
  auto file = store.folder().open(file_name);
  if (!file) return;
  if (file_name == format::strings_file_name)
    return salvage_strings(store, *file, builder.keyspace());
  salvage_log(store, observe::LogFile(std::move(*file), FileKind::stream), builder);
}

}  // namespace shmq::snapshot
