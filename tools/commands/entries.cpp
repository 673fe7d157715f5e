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

std::size_t Entries::size() const noexcept { return copied.size() + (viewed ? viewed->size() : 0); }

void Entries::append(Batch batch) {
  copy_out();
  viewed = std::make_shared<const Batch>(std::move(batch));
}

void Entries::copy_out() {
  if (!viewed) return;
  for (const Entry& entry : *viewed) copied.emplace_back(entry_reply(entry));
  viewed.reset();
}

Array Entries::to_array() const {
  Entries whole = *this;
  whole.copy_out();
  return std::move(whole.copied);
}

void copy_out_views(Reply& reply) {
  if (const auto* const viewed = std::get_if<ViewedBulk>(&reply)) reply = viewed->to_bulk();
  if (auto* const entries = std::get_if<Entries>(&reply)) {
    entries->copy_out();
    reply = Array(std::move(entries->copied));
    return;
  }
  Array* items = std::get_if<Array>(&reply);
  if (auto* const map = std::get_if<Map>(&reply)) items = &map->items;
  if (auto* const map = std::get_if<PairMap>(&reply)) items = &map->pairs;
  if (items != nullptr) std::ranges::for_each(*items, copy_out_views);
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

Entries range_entries(const Stream& stream, Range range, Order order, ReplyBudget& budget) {
  constexpr std::size_t most_in_view = 16 * page_entries;
  const bool forward = order == Order::oldest_first;
  Entries entries;
  while (entries.size() < range.count && range.first <= range.last) {
    // Only now, since to tell its last ID the stream must add every scheduled entry that is due.
    if (entries.size() == most_in_view) range.last = std::min(range.last, stream.last_id());
    const Range page{range.first, range.last, std::min(range.count - entries.size(), most_in_view)};
    Batch batch = forward ? stream.range(page) : stream.reverse_range(page);
    if (batch.empty()) break;
    for (const Entry& entry : batch) {
      budget.check();
      spend_on(entry, budget);
    }
    const Id reached = batch.back().id();
    const bool is_last = batch.size() < page.count;
    entries.append(std::move(batch));
    const std::optional<Id> resume = forward ? reached.next() : reached.previous();
    if (is_last || !resume) break;
    (forward ? range.first : range.last) = *resume;
  }
  return entries;
}

}  // namespace shmq::commands
