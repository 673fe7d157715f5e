#include "keys/kinds.hpp"

#include "group/retention.hpp"
#include "os/failure.hpp"

namespace shmq::keys {

const log::Holders& holders_for(FileKind /*kind*/) { return group::groups_as_holders(); }

bool exists(log::Log& log) { return log::kind_of(log) == FileKind::stream; }

bool give_way(log::Log& log) {
  return log::destroy_log_if(log, [&] { return !exists(log); }) || log::is_destroyed(log);
}

void fail_wrong_type(std::string_view name, FileKind found, FileKind wanted) {
  os::fail(Errc::wrong_type, "the key " + os::quote(name) + " is a " + format::noun(found) +
                                 ", not a " + format::noun(wanted) +
                                 "; delete it, or use another name");
}

}  // namespace shmq::keys
