#include "bridge/job.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace shmq::bridge {
namespace {

using namespace std::chrono_literals;

constexpr auto notice_interval = 30s;
constexpr auto first_pause = 10ms;
constexpr auto longest_pause = 1000ms;
/// More than this many in a row mean that the nodes disagree.
constexpr int max_redirections = 5;

/// Returns the type that the call left in its argument.
int lock_byte(int descriptor, int command, short type, off_t byte) {
  struct flock range {};
  range.l_type = type;
  range.l_start = byte;
  range.l_len = 1;
  if (::fcntl(descriptor, command, &range) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot lock the store's directory");
  }
  return range.l_type;
}

}  // namespace

// A lock on the directory leaves no file behind, but can only be a shared one. So each takes it and
// then looks for another holder. Two that meet both step back, for different times; the attempts
// also outlast a predecessor that has been killed and is not quite gone.
JobLock::JobLock(const Store& store, const std::string& name, const std::string& refusal)
    : directory_(::open(store.path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                 "cannot open the store's directory") {
  const auto byte = static_cast<off_t>(XXH3_64bits(name.data(), name.size()) >> 2);
  for (const auto deadline = Clock::now() + 1s; Clock::now() < deadline;) {
    lock_byte(directory_.get(), F_OFD_SETLK, F_RDLCK, byte);
    if (lock_byte(directory_.get(), F_OFD_GETLK, F_WRLCK, byte) == F_UNLCK) return;
    lock_byte(directory_.get(), F_OFD_SETLK, F_UNLCK, byte);
    std::this_thread::sleep_for(10ms + Clock::now().time_since_epoch() % 10us * 1000);
  }
  throw std::runtime_error(refusal);
}

bool Notices::say(Topic topic, std::string line) {
  Record& record = record_of(topic);
  record.line = std::move(line);
  ++record.waiting;
  return pass_on(record, Clock::now());
}

void Notices::catch_up(Clock::time_point now) {
  for (const Topic topic : {Topic::gap, Topic::removal, Topic::rollback}) {
    pass_on(record_of(topic), now);
  }
}

bool Notices::pass_on(Record& record, Clock::time_point now) {
  if (record.waiting == 0 || now < record.quiet_until) return false;
  const std::uint64_t others = std::exchange(record.waiting, 0) - 1;
  if (others > 0) record.line += " (and " + std::to_string(others) + " more like it)";
  record.quiet_until = Clock::now() + notice_interval;
  job_.notify(record.line);
  return true;
}

void Notices::gap(const std::string& what) {
  if (!job_.allow_gaps) throw std::runtime_error("gap: " + what + "; --allow-gaps goes on past it");
  say(Topic::gap, "gap: " + what);
}

void Notices::outage(const std::string& what) {
  if (say(Topic::outage, what + "; trying again")) owes_recovery_ = true;
}

void Notices::recovery(const std::string& node) {
  if (std::exchange(owes_recovery_, false)) job_.notify(node + ": working again");
}

void keep_going(Link& link, const Waiter& waiter, Notices& notices,
                const std::function<void()>& begin, const std::function<void()>& step) {
  std::chrono::milliseconds pause = 0ms;
  int redirections = 0;
  for (;;) {
    try {
      if (redirections == 0) waiter.sleep(pause);
      link.connect();
      begin();
      for (;;) {
        step();
        notices.recovery(link.node());
        notices.catch_up(Clock::now());
        pause = 0ms;
        redirections = 0;
      }
    } catch (const Outage& outage) {
      const bool is_redirection = dynamic_cast<const Redirection*>(&outage) != nullptr;
      if (is_redirection && ++redirections <= max_redirections) continue;
      notices.outage(link.node() + ": " + outage.what());
      link.move_on();
      redirections = 0;
      pause = std::clamp(pause * 2, first_pause, longest_pause);
    } catch (const Stopped&) {
      notices.catch_up(Clock::time_point::max());
      return;
    }
  }
}

}  // namespace shmq::bridge
