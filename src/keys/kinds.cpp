#include "keys/kinds.hpp"

#include "catalog/destroy.hpp"
#include "group/retention.hpp"
#include "list/helping.hpp"
#include "list/upkeep.hpp"
#include "os/failure.hpp"

namespace shmq::keys {

catalog::Family key_logs() noexcept {
  return {FileKind::stream, &group::group_retention(), &list::list_retention()};
}

bool exists(Log& log) {
  if (log.kind() == FileKind::stream) return true;
  std::uint64_t length = 0;
  return !os::throws(Errc::stream_deleted, [&] { length = list::length(log); }) && length != 0;
}

bool destroy_if_no_key(Log& log) {
  return catalog::destroy_log_if(log, [&] { return !exists(log); }) || catalog::is_destroyed(log);
}

void fail_wrong_type(std::string_view name, FileKind found, FileKind wanted) {
  os::fail(Errc::wrong_type, "the key " + os::quote(name) + " is a " + format::noun(found) +
                                 ", not a " + format::noun(wanted) +
                                 "; delete it, or use another name");
}

}  // namespace shmq::keys
