// A stream's idempotency tokens, out of its table and into a new one. Those of dead letters stay
// behind, since they name positions in another file.
#pragma once

#include "log/log.hpp"
#include "snapshot/writer.hpp"

namespace shmq::snapshot {

/// Only the tokens of entries below `end`, whose notes have been applied. One whose entry is not
/// saved would make the loaded stream drop that entry when its producer sends it again.
void save_tokens(log::Log& log, format::Position end, Writer& out);

/// For a log that nobody else can see, whose window has been set.
void load_token(log::Log& log, const SavedToken& token);

}  // namespace shmq::snapshot
