// Runs the demo in a private store and reports what it counted. Fails if the counts are wrong.
#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "demo/children.hpp"
#include "demo/delivery.hpp"
#include "demo/round_trip.hpp"

namespace shmq::demo {
namespace {

constexpr std::uint64_t default_entries = 1'000'000;
constexpr std::uint64_t min_entries = 100;
constexpr std::uint64_t max_entries = 100'000'000;
constexpr std::uint64_t most_round_trips = 50'000;

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    if (mkdtemp(path_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot make a folder in /dev/shm");
    }
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = "/dev/shm/shmq-demo-XXXXXX";
};

void print_count(const char* name, std::uint64_t count, const char* meaning) {
  std::printf("  %-13s %9" PRIu64 "  %s\n", name, count, meaning);
}

void print_counts(const Delivery& delivery) {
  const Counts& counts = delivery.counts;
  std::printf("\nCounted entry by entry, in a table outside the store\n");
  print_count("added", counts.added, "one at a time");
  print_count("acknowledged", counts.acknowledged, "each with its bytes verified");
  print_count("redelivered", counts.redelivered, "received more than once");
  print_count("lost", counts.lost, "added but never acknowledged");
  print_count("duplicated", counts.duplicated, "acknowledged more than once");
  print_count("damaged", counts.damaged, "not as a producer wrote it");
  const double seconds = std::chrono::duration<double>(delivery.elapsed).count();
  const double rate = seconds > 0 ? static_cast<double>(counts.acknowledged) / seconds : 0;
  std::printf("  %-13s %9.0f  entries a second over %.2f s, the kill and restart included\n",
              "rate", rate, seconds);
}

void print_percentiles(const char* name, std::vector<Clock::duration> times, const char* meaning) {
  std::sort(times.begin(), times.end());
  std::printf("  %-13s", name);
  for (const std::size_t per_mille : {500U, 990U, 999U, 1000U}) {
    const Clock::duration time = times.at((times.size() - 1) * per_mille / 1000);
    std::printf(" %9.2f", std::chrono::duration<double, std::micro>(time).count());
  }
  std::printf("  %s\n", meaning);
}

int run(std::uint64_t entries) {
  const TemporaryDirectory directory;
  const std::string store = directory.path() + "/store";

  const Delivery delivery = run_delivery(store, entries);
  print_counts(delivery);
  if (delivery.held == 0 || delivery.left_pending != 0 ||
      !delivery.counts.are_right(entries, delivery.held)) {
    std::fprintf(stderr,
                 "shmq_demo: the counts are wrong: %" PRIu64
                 " entries were to be added, a killed "
                 "consumer held %" PRIu64 ", and %" PRIu64 " are still pending\n",
                 entries, delivery.held, delivery.left_pending);
    return EXIT_FAILURE;
  }

  std::printf("\n%-15s %9s %9s %9s %9s\n", "Latency in us", "p50", "p99", "p99.9", "max");
  print_percentiles("saturated", delivery.delays, "add to read above: mostly time in the queue");
  print_percentiles("round trip", run_round_trips(store, std::min(entries, most_round_trips)),
                    "ping-pong: add, group read and ack each way");
  return EXIT_SUCCESS;
}

std::optional<std::uint64_t> parse_entries(std::string_view text) {
  std::uint64_t entries = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), entries);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  if (entries < min_entries || entries > max_entries) return std::nullopt;
  return entries;
}

}  // namespace
}  // namespace shmq::demo

int main(int argc, char** argv) {
  using namespace shmq::demo;
  const std::optional<std::uint64_t> entries = argc > 1 ? parse_entries(argv[1]) : default_entries;
  if (argc > 2 || !entries) {
    std::fprintf(stderr, "Usage: shmq_demo [ENTRIES], from %" PRIu64 " to %" PRIu64 "\n",
                 min_entries, max_entries);
    return 2;
  }

  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  defer_signals();
  try {
    return run(*entries);
  } catch (const Interrupted& interrupted) {
    return 128 + interrupted.signal;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "shmq_demo: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
