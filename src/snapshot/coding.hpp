// Records as bytes. A number is LEB128, and bytes follow their length. Decoding throws Malformed.
#pragma once

#include <string>

#include <shmq/entry.hpp>

#include "snapshot/records.hpp"

namespace shmq::snapshot {

void put_record(std::string& out, const Record& record);
/// The record's views point into `rest`.
Record take_record(Bytes& rest);

/// The result's body points into the entry or into `buffer`.
SavedEntry encode_entry(const Entry& entry, std::string& buffer);
/// Takes one name or one value from an entry's body.
Bytes take_bytes(Bytes& rest);

}  // namespace shmq::snapshot
