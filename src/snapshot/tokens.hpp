// Saving and loading a stream's idempotency tokens. The tokens of dead letters are not saved,
// since they name positions in another file.
#pragma once

#include "log/log.hpp"
#include "snapshot/file.hpp"

namespace shmq::snapshot {

/// Saves the tokens of the entries below `end`, whose intents must have been applied. A token
/// without its entry would make the loaded stream drop that entry when its producer sends it again.
void save_tokens(Log& log, Position end, Writer& out);

/// No other process may see the log, and its token window must have been set.
void load_token(Log& log, const SavedToken& token);

}  // namespace shmq::snapshot
