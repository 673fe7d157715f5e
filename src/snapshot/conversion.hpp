// Conversions between the words of a store and the fields of records. Saving and salvaging both
// describe a key as records, and the Builder turns the records back into words.
#pragma once

#include "format/group.hpp"
#include "snapshot/records.hpp"

namespace shmq::snapshot {

/// One of the values of Chosen. The header may be a live one or a copy.
inline Number how_chosen(const format::StreamHeader& header, format::Setting setting) {
  // SYNC(configured)
  if ((header.configured.load(seq_cst) & static_cast<std::uint32_t>(setting)) != 0)
    return Chosen::by_setter;
  const auto& word = setting == format::Setting::policy ? header.policy : header.capacity;
  // The flag guards no other data.
  const bool is_chosen = (word.load(relaxed) & format::setting_chosen) != 0;
  return is_chosen ? Chosen::by_opener : Chosen::by_default;
}

/// SavedPending::owner for an entry that no consumer owns.
inline Number unowned_number(format::Owner owner) {
  const auto why = static_cast<format::Why>(format::UnownedWhy::get(owner));
  if (why == format::Why::failed) return SavedPending::failed;
  return why == format::Why::abandoned ? SavedPending::abandoned : SavedPending::released;
}

inline format::Why unowned_reason(Number owner) {
  if (owner == SavedPending::failed) return format::Why::failed;
  return owner == SavedPending::abandoned ? format::Why::abandoned : format::Why::released;
}

}  // namespace shmq::snapshot
