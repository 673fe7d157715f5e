#include "catalog/companions.hpp"

#include "format/name.hpp"
#include "log/sync.hpp"
#include "os/random.hpp"

namespace shmq::catalog {
namespace {

using format::Companions;

// A companion has none of its own, or damage could make the deletions go round in a circle.
bool can_have_companions(const Log& log) noexcept {
  return log.kind() == FileKind::stream && !Companions::named_in(log.name());
}

}  // namespace

Companions announce_companion(Log& stream, std::size_t kind) {
  if (!can_have_companions(stream)) {
    os::fail(Errc::invalid_argument,
             stream.title() +
                 " serves another stream, so it can have no scheduled entries or "
                 "retried letters of its own");
  }
  auto& word = stream.header().companions;  // SYNC(companions): every access.
  word.replace(0, (os::random_word() & ~Companions::KindBits::max) | 1U << kind, seq_cst);
  word.fetch_or(1U << kind, seq_cst);
  log::sync_front(stream);
  return companions_of(stream);
}

std::vector<std::string> companion_names(Log& stream) {
  const Companions companions = can_have_companions(stream) ? companions_of(stream) : Companions();
  std::vector<std::string> names;
  for (std::size_t tier = 0; tier < format::schedule_tiers.size(); ++tier) {
    if (companions.may_have(tier)) names.push_back(companions.schedule_name(tier));
  }
  if (!companions.may_have(Companions::retries)) return names;
  for (const format::GroupEntry& entry : stream.header().groups) {
    if ((entry.state.load(seq_cst) & format::group_is_live) == 0) continue;  // SYNC(group)
    const std::uint64_t offset = entry.block.load(relaxed) / page_bytes * page_bytes;
    const auto* block =
        reinterpret_cast<const format::GroupBlock*>(stream.at(offset, sizeof(format::GroupBlock)));
    names.push_back(companions.retry_name(format::read_name(block->name)));
  }
  return names;
}

}  // namespace shmq::catalog
