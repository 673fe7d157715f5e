// Copying a stream or a list that others go on using. Dying leaves only seats.
//
// For a stream it pins every segment, takes each group's place, and then the stream's end: the cut.
// It then goes through the entries below the cut, and unpins behind itself. Every one of them is
// thus there to be read, whatever is trimmed or recycled meanwhile. For each group it is ahead of
// the place, and so unread; or pending when it is reached; or has been acknowledged by then.
#pragma once

#include "log/log.hpp"
#include "snapshot/writer.hpp"

namespace shmq::snapshot {

// These may throw Errc::stream_deleted, with or without having begun the key.
void save_stream(log::Log& log, Writer& out);
/// Writes nothing if it is empty.
void save_list(log::Log& log, Writer& out);

}  // namespace shmq::snapshot
