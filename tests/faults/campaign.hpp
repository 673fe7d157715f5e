// What the stepper and the storm share: the tally of what was tried, and the stall detector.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <future>
#include <iostream>
#include <sstream>

#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test {

/// Prints what the current test has tried, in the form that tests/report adds up.
inline void tally(const char* unit, std::uint64_t tried, std::uint64_t of) {
  const auto& test = *::testing::UnitTest::GetInstance()->current_test_info();
  std::cout << test.test_suite_name() << '.' << test.name() << ": " << tried << " of " << of << ' '
            << unit << '\n';
}

/// How many faults each storm is to cause at least.
inline std::uint64_t storm_faults() {
  const char* const wanted = std::getenv("SHMQ_FAULTS");
  return wanted != nullptr ? std::stoull(wanted) : is_soak() ? 34'000 : 1'500;
}

/// Raise it to show that work is going on.
inline std::atomic<std::uint64_t> heartbeat{0};

/// Runs `work` in a new thread, whose thread-local state is therefore always the same at first.
/// Fails the test if it throws, and returns false. If there is no heartbeat for `patience` the
/// thread is beyond help, so this removes `scratch` and ends the process.
inline bool run_watched(const std::string& title, const ScratchDirectory& scratch,
                        const std::function<void()>& work) {
  std::future<void> result = std::async(std::launch::async, work);
  std::uint64_t last = heartbeat;
  for (Duration silence{}; result.wait_for(1s) != std::future_status::ready;) {
    const std::uint64_t now = heartbeat;
    silence = now == std::exchange(last, now) ? silence + 1s : Duration{};
    if (silence < patience) continue;
    ADD_FAILURE() << title << ": stalled";
    std::filesystem::remove_all(scratch.path());
    std::_Exit(1);
  }
  try {
    result.get();
    return true;
  } catch (const std::exception& error) {
    ADD_FAILURE() << title << ": " << error.what();
    return false;
  }
}

}  // namespace shmq::test
