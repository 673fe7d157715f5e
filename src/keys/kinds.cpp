#include "keys/kinds.hpp"

#include "group/retention.hpp"
#include "list/state.hpp"
#include "list/upkeep.hpp"
#include "os/failure.hpp"

namespace shmq::keys {

const log::Holders& holders_for(FileKind kind) {
  return kind == FileKind::list ? list::elements_as_holders() : group::groups_as_holders();
}

bool exists(log::Log& log) {
  try {
    return log::kind_of(log) == FileKind::stream || list::length(log) != 0;
  } catch (const Error& error) {
    if (error.code() != Errc::stream_deleted) throw;
    return false;
  }
}

bool give_way(log::Log& log) {
  return log::destroy_log_if(log, [&] { return !exists(log); }) || log::is_destroyed(log);
}

void fail_wrong_type(std::string_view name, FileKind found, FileKind wanted) {
  os::fail(Errc::wrong_type, "the key " + os::quote(name) + " is a " + format::noun(found) +
                                 ", not a " + format::noun(wanted) +
                                 "; delete it, or use another name");
}

}  // namespace shmq::keys
