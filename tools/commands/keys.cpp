// Commands that are not about one type of key.
#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {

Reply del(Call& call) {
  Integer removed = 0;
  for (const std::string_view key : call.args.rest()) removed += call.keys.remove(key) ? 1 : 0;
  return removed;
}

Reply exists(Call& call) {
  Integer found = 0;
  for (const std::string_view key : call.args.rest()) found += call.keys.find_stream(key) ? 1 : 0;
  return found;
}

Reply ping(Call& call) {
  if (call.args.empty()) return Status{"PONG"};
  return Bulk(call.args.take());
}

Reply type(Call& call) {
  return Status{call.keys.find_stream(call.args.take()) ? "stream" : "none"};
}

}  // namespace shmq::commands
