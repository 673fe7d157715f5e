#include "log/settings.hpp"

#include <bit>

#include "log/recycler.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"

namespace shmq::log {
namespace {

using format::setting_chosen;
using format::SettingValue;

constexpr std::uint64_t kib = 1024;

std::uint64_t chosen(Policy policy) { return setting_chosen | static_cast<std::uint8_t>(policy); }

const char* name_of(Policy policy) {
  if (policy == Policy::recycle_consumed) return "recycle_consumed";
  return policy == Policy::drop_oldest ? "drop_oldest" : "keep_all";
}

// SYNC(configured): a setter marks and then stores. An opener reads the setting, then the mark, and
// then swaps the setting, so it cannot undo a store that it has not seen the mark of.
void mark_configured(Log& log, format::Setting setting) {
  log.header().configured.fetch_or(static_cast<std::uint32_t>(setting), seq_cst);
}

void after_policy_change(Log& log) {
  fence_recyclers(log);
  announce_room(log);
}

void adopt_capacity(Log& log, std::uint64_t bytes) {
  std::uint64_t word = log.header().capacity.load(seq_cst);
  do {
    // A chosen value is numerically above every default, so one comparison covers both rules.
    if (word >= (setting_chosen | bytes) || is_configured(log, format::Setting::capacity)) return;
  } while (!log.header().capacity.compare_exchange(word, setting_chosen | bytes,
                                                   seq_cst));  // SYNC(wake)
  announce_room(log);
  make_durable(log);
}

void adopt_policy(Log& log, Policy wanted) {
  std::uint64_t word = log.header().policy.load(seq_cst);  // SYNC(fence)
  if (is_configured(log, format::Setting::policy)) return;
  if ((word & setting_chosen) == 0 &&
      log.header().policy.compare_exchange(word, chosen(wanted), seq_cst)) {
    after_policy_change(log);
    make_durable(log);
  } else if (word != chosen(wanted) && !is_configured(log, format::Setting::policy)) {
    os::fail(Errc::invalid_argument, log.title() + " has the policy " + name_of(policy(log)) +
                                         ", not " + name_of(wanted) +
                                         "; leave the policy out, or change it with set_policy()");
  }
}

}  // namespace

Policy policy(const Log& log) {
  const std::uint64_t value = SettingValue::get(log.header().policy.load(seq_cst));  // SYNC(fence)
  if (value > static_cast<std::uint8_t>(Policy::keep_all)) {
    log.fail_corrupt("its policy is unknown");
  }
  return static_cast<Policy>(value);
}

void check_options(const StreamOptions& options) {
  if (options.capacity &&
      (*options.capacity < limits::min_capacity || *options.capacity > limits::max_capacity)) {
    os::fail(Errc::invalid_argument, "a capacity of " + std::to_string(*options.capacity) +
                                         " bytes is outside the limits; choose 16 KiB to 128 GiB");
  }
  if (options.policy && *options.policy > Policy::keep_all) {
    os::fail(Errc::invalid_argument, "there is no such policy");
  }
}

void set_capacity(Log& log, std::uint64_t bytes) {
  check_options({.capacity = bytes});
  mark_configured(log, format::Setting::capacity);
  log.header().capacity.store(setting_chosen | bytes, seq_cst);  // SYNC(wake)
  announce_room(log);
}

void set_policy(Log& log, Policy policy) {
  check_options({.policy = policy});
  mark_configured(log, format::Setting::policy);
  log.header().policy.store(chosen(policy), seq_cst);  // SYNC(fence)
  after_policy_change(log);
}

void adopt_options(Log& log, const StreamOptions& options) {
  if (options.policy) adopt_policy(log, *options.policy);
  if (options.capacity) adopt_capacity(log, *options.capacity);
}

std::uint32_t full_segment_bytes(std::uint64_t capacity) noexcept {
  const std::uint64_t share = std::max(capacity / 256, std::min(capacity / 16, 256 * kib));
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(
      std::bit_floor(share), format::min_segment_bytes, format::max_segment_bytes));
}

std::uint32_t plan_segment_bytes(std::uint64_t capacity, std::uint32_t ceiling, std::uint64_t kept,
                                 std::uint32_t need) noexcept {
  const std::uint64_t for_stream =
      std::min<std::uint64_t>(ceiling, std::max(16 * kib, std::bit_floor(kept / 4)));
  // Under a lowered ceiling, a batch with one stranded entry must not keep other batches too.
  const std::uint64_t per_segment = ceiling < full_segment_bytes(capacity) ? 1 : 4;
  const std::uint64_t for_entries =
      std::min({std::bit_ceil(per_segment * need), std::bit_floor(capacity / 8),
                std::uint64_t{format::max_segment_bytes}});
  const std::uint64_t target = std::max(for_stream, for_entries);
  if (need <= target / 8) return static_cast<std::uint32_t>(target);

  // Room for a whole number of such entries, rounded so that similar ones can reuse the slot.
  const std::uint64_t overhead = format::bytes_needed({0, format::first_link});
  const std::uint64_t usable = format::bitmap_offset(static_cast<std::uint32_t>(target)) - overhead;
  const std::uint64_t bytes =
      format::room_for(overhead + std::max<std::uint64_t>(1, usable / need) * need);
  return static_cast<std::uint32_t>(
      format::round_up(bytes, std::max(format::page_bytes, std::bit_floor(bytes) / 64)));
}

}  // namespace shmq::log
