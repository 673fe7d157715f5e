#include "os/cgroup.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <string>
#include <string_view>

#include "os/file.hpp"

namespace shmq::os {
namespace {

struct Hierarchy {
  const char* mount_point;
  std::string_view marker;  // Precedes the group's path in /proc/self/cgroup.
  const char* limit_file;
  const char* usage_file;
  const char* stat_prefix;  // Precedes the names of the counts in memory.stat.
};

constexpr std::array<Hierarchy, 2> hierarchies{{
    {"/sys/fs/cgroup", "\n0::/", "memory.max", "memory.current", "\n"},
    {"/sys/fs/cgroup/memory", ":memory:/", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "\ntotal_"},
}};

// The rest of the line in which `marker` first stands.
std::string_view line_after(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  if (at == std::string_view::npos) return "";
  text.remove_prefix(at + marker.size());
  return text.substr(0, text.find('\n'));
}

std::optional<std::uint64_t> leading_number(std::string_view text) {
  std::uint64_t number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

std::optional<std::uint64_t> number_in(const std::filesystem::path& file) {
  return leading_number(read_text(file).value_or(""));
}

// The least that `measure` returns for the groups that have a limit. A container sees its own group
// at the mount point, whatever path it is told, so the search always goes up to there.
template <class Measure>
std::optional<std::uint64_t> least_of_groups(Measure measure) {
  constexpr std::uint64_t unlimited = std::uint64_t{1} << 62;  // Version 1 writes about 2^63.
  const std::string memberships = '\n' + read_text("/proc/self/cgroup").value_or("");
  std::optional<std::uint64_t> least;
  for (const Hierarchy& hierarchy : hierarchies) {
    for (std::filesystem::path group = line_after(memberships, hierarchy.marker);;
         group = group.parent_path()) {
      const std::filesystem::path folder = hierarchy.mount_point / group;
      const std::uint64_t limit = number_in(folder / hierarchy.limit_file).value_or(unlimited);
      if (limit < unlimited) {
        least = std::min(least.value_or(unlimited), measure(hierarchy, folder, limit));
      }
      if (!group.has_relative_path()) break;
    }
  }
  return least;
}

}  // namespace

std::optional<std::uint64_t> memory_limit() {
  return least_of_groups([](const Hierarchy& /*hierarchy*/, const std::filesystem::path& /*folder*/,
                            std::uint64_t limit) { return limit; });
}

std::optional<std::uint64_t> memory_left() {
  return least_of_groups(
      [](const Hierarchy& hierarchy, const std::filesystem::path& folder, std::uint64_t limit) {
        const std::string statistics = '\n' + read_text(folder / "memory.stat").value_or("");
        std::uint64_t used = number_in(folder / hierarchy.usage_file).value_or(0);
        for (const std::string cached : {"active_file ", "inactive_file "}) {
          const std::string line = hierarchy.stat_prefix + cached;
          used -= std::min(used, leading_number(line_after(statistics, line)).value_or(0));
        }
        return limit - std::min(limit, used);
      });
}

}  // namespace shmq::os
