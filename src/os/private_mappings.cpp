#include "os/private_mappings.hpp"

#include <algorithm>
#include <atomic>
#include <vector>

#include "os/failure.hpp"

namespace shmq::os {
namespace {

// Mappings begin and end at multiples of this, so that payloads whose sizes vary can reuse them.
constexpr std::uint64_t window_step = std::uint64_t{2} << 20;

// For the whole process, and far below the default vm.max_map_count.
constexpr std::size_t most_idle_windows = 4096;
std::atomic<std::size_t> idle_windows{0};  // Relaxed: it is only a limit.

// It leaves out the file's first page, which a guarded mapping would make inaccessible.
ByteRange window_around(ByteRange range) noexcept {
  const std::uint64_t start =
      std::max<std::uint64_t>(range.offset / window_step * window_step, page_size());
  return {start, (range.end() + window_step - 1) / window_step * window_step - start};
}

// Whether no page has been copied. False too if the kernel will not tell.
bool shows_only_the_file(std::span<std::byte> bytes) {
  constexpr std::uint64_t is_present_or_swapped = std::uint64_t{3} << 62;
  constexpr std::uint64_t is_files = std::uint64_t{1} << 61;
  constexpr const char* path = "/proc/self/pagemap";
  const int descriptor = open_at(AT_FDCWD, path, O_RDONLY);
  if (descriptor < 0) return false;
  const File page_map(descriptor, path);
  bytes = from_page_start(bytes);
  std::vector<std::uint64_t> pages((bytes.size() + page_size() - 1) / page_size());
  const std::span words = std::as_writable_bytes(std::span(pages));
  const std::uint64_t first = reinterpret_cast<std::uintptr_t>(bytes.data()) / page_size();
  return page_map.read_at(first * sizeof pages[0], words) == words.size() &&
         std::ranges::none_of(pages, [](std::uint64_t page) {
           return (page & is_present_or_swapped) != 0 && (page & is_files) == 0;
         });
}

// Strict overcommit charges an idle mapping with its whole size.
bool is_idling_free() {
  static const bool is_free = read_text("/proc/sys/vm/overcommit_memory") != "2\n";
  return is_free;
}

}  // namespace

void PrivateMappings::drop_idle() noexcept {
  idle_.try_change([](auto& idle) {
    idle_windows.fetch_sub(idle.size(), std::memory_order_relaxed);
    idle.clear();
  });
}

std::unique_ptr<Mapping> PrivateMappings::take_idle(ByteRange window) {
  std::unique_ptr<Mapping> found;
  idle_.try_change([&](auto& idle) {
    if (auto node = idle.extract(window)) found = std::move(node.mapped());
  });
  if (!found) return nullptr;
  idle_windows.fetch_sub(1, std::memory_order_relaxed);
  // Unless a guard page stops it, mlockall(MCL_CURRENT) copies all pages, from the first on.
  if (!found->has_guard() && !shows_only_the_file(found->bytes().first(1))) return nullptr;
  return found;
}

void PrivateMappings::keep_idle(ByteRange window, std::unique_ptr<Mapping> mapping) {
  if (idle_windows.load(std::memory_order_relaxed) >= most_idle_windows) return;
  idle_.try_change([&](auto& idle) {
    if (idle.try_emplace(window, std::move(mapping)).second)
      idle_windows.fetch_add(1, std::memory_order_relaxed);
  });
}

std::shared_ptr<std::byte> PrivateMappings::map(ByteRange range,
                                                const std::function<File()>& open) {
  const ByteRange window = window_around(range);
  std::unique_ptr<Mapping> mapping = take_idle(window);
  if (!mapping) {
    mapping = std::make_unique<Mapping>(open(), window.offset, window.size, Mapping::Start::guarded,
                                        Mapping::Writes::stay_private);
  }
  const std::span bytes = mapping->bytes().subspan(range.offset - window.offset, range.size);
  return {bytes.data(), [owner = weak_from_this(), mapping = std::move(mapping), window,
                         bytes](std::byte* /*start*/) mutable {
            best_effort([&] {
              const std::shared_ptr<PrivateMappings> self = owner.lock();
              if (self && is_idling_free() && shows_only_the_file(bytes))
                self->keep_idle(window, std::move(mapping));
            });
          }};
}

}  // namespace shmq::os
