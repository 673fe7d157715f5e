#include "repair/salvage.hpp"

#include <shmq/list.hpp>

#include "observe/audit.hpp"
#include "observe/key_view.hpp"
#include "observe/strings.hpp"
#include "os/clock.hpp"

namespace shmq::repair {
namespace {

using observe::Audit;
using observe::GroupRescue;
using observe::LogFile;
using observe::peek;
using observe::Position;
using observe::Rescued;

// The entries may not pack as tightly as they did.
std::uint64_t ample_capacity(const LogFile& log, const Audit& audit) {
  const std::uint64_t old = audit.settings_are_lost ? 0 : log.capacity();
  return std::min(limits::max_capacity,
                  2 * std::max(old, log.file().status().memory) + limits::min_capacity);
}

// Turns a group's positions into the IDs that survive there.
class GroupCopy {
 public:
  explicit GroupCopy(const GroupRescue& group)
      : group_(group), after_(group.image.after), ids_(group.pending.size()) {}

  void see(const Rescued& found) {
    if (found.position < group_.next) after_ = std::max(after_, found.entry.id());
    while (next_ < ids_.size() && group_.pending[next_].position <= found.position) {
      if (group_.pending[next_].position == found.position) ids_[next_] = found.entry.id();
      ++next_;
    }
  }

  void make(const Stream& stream) const {
    const Group group = stream.create_group(group_.image.name, Start::after(after_));
    constexpr format::Owner unowned = format::UnownedFlag::put(1);
    std::map<format::Owner, Consumer> consumers;
    std::string porter = "repair";  // Carries the released entries, under a name that is free.
    for (const auto& [owner, consumer] : group_.image.consumers)
      group.create_consumer(consumer.name);
    for (std::size_t index = 0; index < ids_.size(); ++index) {
      const format::DeliveryState& delivery = group_.pending[index].delivery;
      if (!ids_[index]) continue;
      const bool is_released = format::is_unowned(delivery.owner);
      const format::Owner owner = is_released ? unowned : delivery.owner;
      if (!consumers.contains(owner)) {
        while (is_released && !group.create_consumer(porter)) porter += '+';
        consumers.emplace(
            owner, group.consumer(is_released ? porter : group_.image.consumers.at(owner).name));
      }
      const std::span id(&*ids_[index], 1);
      static_cast<void>(
          consumers.at(owner).claim(id, {},
                                    {.delivered_at = observe::time_at(delivery.delivered_ms),
                                     .deliveries = delivery.deliveries,
                                     .force = true}));
      if (is_released) group.release(id);
    }
    if (consumers.contains(unowned)) group.delete_consumer(porter);
  }

 private:
  const GroupRescue& group_;
  Id after_;
  std::vector<std::optional<Id>> ids_;
  std::size_t next_ = 0;
};

void salvage_stream(const observe::ObservedStore& observed, LogFile& log, const Audit& audit,
                    const Store& workshop) {
  const Stream stream = workshop.stream(
      log.name(), {.capacity = ample_capacity(log, audit), .policy = Policy::keep_all});
  std::vector<GroupCopy> groups(audit.groups.begin(), audit.groups.end());
  std::vector<Field> fields;
  observe::audit_log(observed, log, [&](const Rescued& found) {
    const Entry& entry = found.entry;
    fields.clear();
    for (const Field& field : entry) fields.push_back(field);
    stream.add(entry.is_raw() || fields.empty()
                   ? Message::raw(entry.is_raw() ? entry.payload() : std::span<const std::byte>())
                   : Message(fields),
               {.id = entry.id()});
    for (GroupCopy& group : groups) group.see(found);
  });
  if (audit.last_id > stream.last_id()) stream.set_last_id(audit.last_id);
  for (const GroupCopy& group : groups) group.make(stream);
}

void salvage_list(const observe::ObservedStore& observed, LogFile& log, const Audit& audit,
                  const Store& workshop) {
  List list = workshop.list(log.name(), {.capacity = ample_capacity(log, audit)});
  observe::audit_log(observed, log, [&](const Rescued& found) {
    const std::string_view element = found.entry.is_raw() ? found.entry[payload_field] : "";
    list.push(found.is_left ? Side::left : Side::right, element);
  });
}

void salvage_log(const observe::ObservedStore& observed, os::File file,
                 const std::string& file_name, const Store& workshop) {
  LogFile log(std::move(file), format::FileKind::stream);
  const Audit audit = observe::audit_log(observed, log);
  (log.is_list() ? salvage_list : salvage_stream)(observed, log, audit, workshop);

  const auto copy = os::Folder(workshop.path()).open(file_name, os::Folder::Use::write);
  if (!copy) return;
  const auto put = [&](std::size_t offset, auto word) {
    copy->write_at(offset, std::as_bytes(std::span(&word, 1)));
  };
  const format::StreamHeader& header = log.header();
  put(offsetof(format::StreamHeader, deadline), peek(header.deadline));
  if (audit.settings_are_lost) return;  // It then keeps all, and has room to spare.
  put(offsetof(format::StreamHeader, capacity), peek(header.capacity));
  put(offsetof(format::StreamHeader, policy), peek(header.policy));
  put(offsetof(format::StreamHeader, configured), peek(header.configured));
}

void salvage_strings(const observe::ObservedStore& observed, const os::File& file,
                     const Store& workshop) {
  const Keys keys = workshop.keys();
  for (const auto& [offset, record] :
       observe::read_strings(observed, file, observe::Depth::verify).live) {
    if (record.kind == format::KeyRecordKind::timer) {
      // A timer comes only with a log. This one stays behind in the workshop.
      if (keys.exists(record.name)) continue;
      workshop.stream(record.name);
      keys.expire_at(record.name,
                     observe::time_at(std::max(record.deadline, os::wall_ms() + 60'000)));
      continue;
    }
    std::string value(record.value_size, '\0');
    observe::copy_bytes(file, offset + sizeof(format::KeyRecord) + record.name.size(),
                        std::as_writable_bytes(std::span(value)));
    SetOptions options;
    if (record.deadline != 0) options.deadline = observe::time_at(record.deadline);
    keys.set(record.name, value, options);
  }
}

}  // namespace

void salvage(const observe::ObservedStore& observed, const std::string& file_name,
             const Store& workshop) {
  auto file = observed.folder().open(file_name);
  if (!file) return;
  if (file_name == format::strings_file_name) return salvage_strings(observed, *file, workshop);
  salvage_log(observed, std::move(*file), file_name, workshop);
}

}  // namespace shmq::repair
