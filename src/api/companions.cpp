#include "api/companions.hpp"

#include "catalog/companions.hpp"
#include "catalog/destroy.hpp"
#include "catalog/settings.hpp"
#include "group/administration.hpp"
#include "jobs/companions.hpp"
#include "log/settings.hpp"

namespace shmq::detail {
namespace {

using format::Companions;

Companion group_in(std::shared_ptr<StreamState> stream, std::string_view name) {
  if (!stream || stream->log->kind() != FileKind::stream) return nullptr;
  const std::optional<group::View> view = group::find_group(*stream->log, name);
  return view ? std::make_shared<const GroupState>(
                    GroupState{std::move(stream), *view, std::string(name)})
              : nullptr;
}

Companion create_companion(const StreamState& of, const std::string& name, std::string_view group) {
  const auto add_group = [group](Log& log) { group::create_group(log, group, {Start::oldest()}); };
  Companion made;
  {
    const catalog::CompanionIntent intent(*of.log);
    made = group_in(ensure_log(of.store, FileKind::stream, name, {}, add_group), group);
  }
  of.log->check_not_deleted();
  if (made) return made;
  os::fail(Errc::wrong_type, "shmq needs the name " + os::quote(name) +
                                 " for a stream of its own, but it is in other use; delete that");
}

Companion with_capacity_of(const StreamState& of, Companion companion) {
  const std::uint64_t wanted = log::capacity(*of.log);
  if (log::capacity(companion->view.log()) < wanted)
    catalog::set_capacity(companion->view.log(), wanted);
  return companion;
}

}  // namespace

Companion find_tier(const StreamState& stream, std::size_t tier) {
  const Companions companions = catalog::companions_of(*stream.log);
  if (!companions.may_have(tier)) return nullptr;
  Companion found;
  stream.schedule.try_read([&](const auto& known) { found = known.at(tier); });
  if (found && !found->stream->log->is_deleted() && found->view.exists()) return found;

  found =
      group_in(open_any_log(stream.store, companions.schedule_name(tier)), format::schedule_group);
  Companion replaced = found;  // It closes after the visit.
  stream.schedule.try_change([&](auto& known) { known.at(tier).swap(replaced); });
  return found;
}

Companion find_retries(const GroupState& of) {
  const Companions companions = catalog::companions_of(*of.stream->log);
  if (!companions.may_have(Companions::retries)) return nullptr;
  return group_in(open_any_log(of.stream->store, companions.retry_name(of.name)),
                  format::retry_group);
}

Companion ensure_tier(const StreamState& stream, std::size_t tier) {
  Companion found = find_tier(stream, tier);
  if (!found) {
    const Companions companions = catalog::announce_companion(*stream.log, tier);
    found = create_companion(stream, companions.schedule_name(tier), format::schedule_group);
  }
  return with_capacity_of(stream, std::move(found));
}

Companion ensure_retries(const GroupState& of) {
  Companion found = find_retries(of);
  if (!found) {
    const Companions companions = catalog::announce_companion(*of.stream->log, Companions::retries);
    {
      const os::Finally look{[&] { jobs::destroy_stray_retries(*of.stream->log, of.name); }};
      found = create_companion(*of.stream, companions.retry_name(of.name), format::retry_group);
    }
    of.view.check();
  }
  return with_capacity_of(*of.stream, std::move(found));
}

}  // namespace shmq::detail
