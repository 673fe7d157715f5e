// The fields that go before an entry's own: in a dead letter, a retried one, a scheduled entry and
// a request.
#pragma once

#include <optional>
#include <vector>

#include <shmq/entry.hpp>

namespace shmq::jobs {

inline constexpr std::array<std::string_view, 5> dead_letter_fields{
    "dead.stream", "dead.group", "dead.id", "dead.deliveries", "dead.error"};

/// Appends a message's fields. A raw payload becomes the field `payload_field`.
inline void append_fields(std::vector<Field>& fields, const Message& message) {
  fields.insert(fields.end(), message.fields().begin(), message.fields().end());
  const auto bytes = message.payload();
  if (message.is_raw())
    fields.push_back({payload_field, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
}

/// Appends an entry's fields, apart from the first `skipped`.
inline void append_fields(std::vector<Field>& fields, const Entry& entry, std::size_t skipped = 0) {
  for (const Field& field : entry) {
    if (skipped == 0) {
      fields.push_back(field);
    } else {
      --skipped;
    }
  }
}

/// The value of an entry's first field, if that has this name.
inline std::optional<std::string_view> first_field(const Entry& entry, std::string_view name) {
  if (entry.is_raw()) return std::nullopt;
  const Entry::Iterator first = entry.begin();
  return first != Entry::end() && first->name == name ? std::optional(first->value) : std::nullopt;
}

}  // namespace shmq::jobs
