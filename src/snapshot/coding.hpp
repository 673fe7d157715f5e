// Records as bytes. A number is LEB128, and bytes follow their length. Taking throws Malformed.
#pragma once

#include <string>

#include "snapshot/records.hpp"

namespace shmq::snapshot {

void put_record(std::string& out, const Record& record);
/// Its views are into `rest`.
Record take_record(Bytes& rest);

/// For the names and values in an entry's body.
void put_bytes(std::string& out, Bytes bytes);
Bytes take_bytes(Bytes& rest);

}  // namespace shmq::snapshot
