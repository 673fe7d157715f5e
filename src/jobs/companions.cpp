#include "jobs/companions.hpp"

#include "catalog/companions.hpp"
#include "catalog/destroy.hpp"
#include "group/administration.hpp"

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
    catalog::destroy_companion(stream, companions.retry_name(group),
                               [&] { return !group::find_group(stream, group); });
  });
}

}  // namespace shmq::jobs
