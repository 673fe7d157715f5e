// What the tests of keys share.
#pragma once

#include <sys/stat.h>

#include <thread>

#include "support/files.hpp"
#include "support/support.hpp"

namespace shmq::test {

namespace fs = std::filesystem;
using std::chrono::milliseconds;
using Texts = std::vector<std::string>;

inline std::string numbered(std::size_t number) { return "key:" + std::to_string(number); }

inline Deadline wall_now() {
  return std::chrono::floor<milliseconds>(std::chrono::system_clock::now());
}

// Without touching the store.
inline void outlast(Deadline deadline) { std::this_thread::sleep_until(deadline + 2ms); }

inline std::uint64_t memory_of(const fs::path& file) {
  struct stat status {};
  return ::stat(file.c_str(), &status) == 0 ? static_cast<std::uint64_t>(status.st_blocks) * 512
                                            : 0;
}

class KeysTest : public StoreTest {
 protected:
  void set_many(std::size_t count, const SetOptions& options = {}) const {
    for (std::size_t number = 0; number < count; ++number) {
      keys.set(numbered(number), std::to_string(number), options);
    }
  }

  [[nodiscard]] std::uint64_t string_memory() const {
    std::uint64_t bytes = memory_of(path / "strings");
    for (const fs::path& table : tables_in(path)) bytes += memory_of(table);
    return bytes;
  }

  Subscriber listen(std::string_view letters, std::string_view pattern = "__keyevent@0__:*") const {
    keys.set_events(letters);
    Subscriber subscriber = attach().subscriber();
    subscriber.subscribe_pattern(pattern);
    return subscriber;
  }

  // Each as the end of its channel, and its payload.
  static Texts heard(Subscriber& subscriber, Duration block = {}) {
    Texts events;
    for (const Publication message : subscriber.receive({.count = all, .block = block})) {
      events.push_back(std::string(message.channel.substr(15)) + " " +
                       std::string(message.payload));
    }
    return events;
  }

  Keys keys = store.keys();
};

}  // namespace shmq::test
