// Records as bytes. A number is LEB128, and bytes follow their length. Decoding throws Malformed.
// Also the conversions between a store's words and the fields of records.
#pragma once

#include <string>

#include <shmq/entry.hpp>

#include "format/group.hpp"
#include "snapshot/records.hpp"

namespace shmq::snapshot {

void put_record(std::string& out, const Record& record);
/// The record's views point into `rest`.
Record take_record(Bytes& rest);

/// The result's body points into the entry or into `buffer`.
SavedEntry encode_entry(const Entry& entry, std::string& buffer);
/// Takes one name or one value from an entry's body.
Bytes take_bytes(Bytes& rest);

/// Returns a value of Chosen for the setting. The header may be a live one or a copy.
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
  if (why == format::Why::deferred) return SavedPending::deferred;
  if (why == format::Why::failed) return SavedPending::failed;
  return why == format::Why::abandoned ? SavedPending::abandoned : SavedPending::released;
}

inline format::Why unowned_reason(Number owner) {
  if (owner == SavedPending::deferred) return format::Why::deferred;
  if (owner == SavedPending::failed) return format::Why::failed;
  return owner == SavedPending::abandoned ? format::Why::abandoned : format::Why::released;
}

}  // namespace shmq::snapshot
