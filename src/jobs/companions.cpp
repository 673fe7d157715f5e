#include "jobs/companions.hpp"

#include "catalog/companions.hpp"
#include "catalog/destroy.hpp"
#include "group/administration.hpp"
#include "group/pending_scan.hpp"
#include "log/trim.hpp"

namespace shmq::jobs {

using format::Companions;

void destroy_retries(const group::View& group, std::string_view name) {
  const Companions companions = catalog::companions_of(group.log());
  if (!companions.may_have(Companions::retries)) return;
  catalog::destroy_companion(group.log(), companions.retry_name(name),
                             [&group] { return group.exists(); });
}

void destroy_stray_retries(Log& stream, std::string_view group) noexcept {
  const Companions companions = catalog::companions_of(stream);
  if (!companions.may_have(Companions::retries)) return;
  stream.peer().after_commit([&] {
    catalog::destroy_companion(stream, companions.retry_name(group), [&] {
      return catalog::is_marked_deleted(stream) || !group::find_group(stream, group);
    });
  });
}

void trim_finished(const group::View& companion) {
  Log& log = companion.log();
  log::Pin pin(log);
  const Position read = companion.cursor().next;
  group::PendingScan scan(companion, pin, Id::min());
  const auto first = scan.next();
  const Position head = first ? std::min(scan.position(*first), read) : read;
  pin.drop();
  if (log::raise_head(log, head) < head) log::free_emptied(log);
}

}  // namespace shmq::jobs
