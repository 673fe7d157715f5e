#include "log/settings.hpp"

#include <bit>

#include "log/ring.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"

namespace shmq::log {
namespace {

using format::setting_chosen;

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
  bump_slot_versions(log);
  announce_room(log);
}

bool adopt_capacity(Log& log, std::uint64_t bytes) {
  std::uint64_t word = log.header().capacity.load(seq_cst);
  do {
    // A chosen value is numerically above every default, so one comparison covers both rules.
    if (word >= (setting_chosen | bytes) || is_configured(log, format::Setting::capacity))
      return false;
  } while (!log.header().capacity.compare_exchange(word, setting_chosen | bytes,
                                                   seq_cst));  // SYNC(wake)
  announce_room(log);
  return true;
}

bool adopt_policy(Log& log, Policy wanted) {
  std::uint64_t word = log.header().policy.load(seq_cst);  // SYNC(version)
  if (is_configured(log, format::Setting::policy)) return false;
  if ((word & setting_chosen) == 0 &&
      log.header().policy.compare_exchange(word, chosen(wanted), seq_cst)) {
    after_policy_change(log);
    return true;
  }
  if (word != chosen(wanted) && !is_configured(log, format::Setting::policy)) {
    os::fail(Errc::invalid_argument, log.title() + " has the policy " + name_of(policy(log)) +
                                         ", not " + name_of(wanted) +
                                         "; leave the policy out, or change it with set_policy()");
  }
  return false;
}

}  // namespace

Policy policy(const Log& log) {
  Policy value{};
  log.check(format::decode_policy(log.header().policy.load(seq_cst), value));  // SYNC(version)
  return value;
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
  log.header().policy.store(chosen(policy), seq_cst);  // SYNC(version)
  after_policy_change(log);
}

bool adopt_options(Log& log, const StreamOptions& options) {
  const bool has_new_policy = options.policy && adopt_policy(log, *options.policy);
  return (options.capacity && adopt_capacity(log, *options.capacity)) || has_new_policy;
}

}  // namespace shmq::log
