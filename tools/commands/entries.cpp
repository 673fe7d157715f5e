#include "commands/entries.hpp"

#include <algorithm>
#include <optional>

namespace shmq::commands {
namespace {

Reply fields_reply(const Entry& entry) {
  if (entry.is_trimmed()) return NullArray{};
  Array fields;
  for (const Field& field : entry) {
    fields.emplace_back(Bulk(field.name));
    fields.emplace_back(Bulk(field.value));
  }
  return fields;
}

}  // namespace

Array entry_reply(const Entry& entry) {
  return std::get<Array>(array_of(id_reply(entry.id()), fields_reply(entry)));
}

Array field_pairs(const Entry& entry) {
  Array pairs;
  for (const Field& field : entry) pairs.push_back(array_of(Bulk(field.name), Bulk(field.value)));
  return pairs;
}

void append_entries(Array& entries, const Batch& batch, ReplyBudget& budget) {
  for (const Entry& entry : batch) {
    budget.check();
    spend_on(entry, budget);
    entries.emplace_back(entry_reply(entry));
  }
}

void spend_on(const Entry& entry, ReplyBudget& budget) {
  budget.spend(0, 3);
  if (entry.is_trimmed()) return;
  for (const Field& field : entry) budget.spend(field.name.size() + field.value.size(), 2);
}

Array range_entries(const Stream& stream, Range range, Order order, ReplyBudget& budget) {
  const bool forward = order == Order::oldest_first;
  range.last = std::min(range.last, stream.last_id());
  Array entries;
  while (entries.size() < range.count && range.first <= range.last) {
    const Range page{range.first, range.last, std::min(range.count - entries.size(), page_entries)};
    const Batch batch = forward ? stream.range(page) : stream.reverse_range(page);
    if (batch.empty()) break;
    append_entries(entries, batch, budget);
    const Id reached = batch.back().id();
    const std::optional<Id> resume = forward ? reached.next() : reached.previous();
    if (!resume) break;
    (forward ? range.first : range.last) = *resume;
  }
  return entries;
}

}  // namespace shmq::commands
