// Running `shmq bridge`, and comparing what is at its two ends.
#pragma once

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "bridge/servers.hpp"
#include "differential/redis_server.hpp"
#include "support/trials.hpp"

namespace shmq::test::bridging {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

class Bridge {
 public:
  Bridge(
      const Store& store, const Strings& arguments, const std::string& password = "",
      const std::function<void()>& prepare = [] {})
      : process_([&] {
          prepare();
          const int log = ::open(log_.c_str(), O_WRONLY | O_CREAT, 0600);
          ::dup2(log, STDOUT_FILENO);
          ::dup2(log, STDERR_FILENO);
          ::setenv(bridge::password_variable, password.c_str(), 1);
          become(Strings{SHMQ_CLI, "--store", store.path(), "bridge"} + arguments);
        }) {}

  [[nodiscard]] std::string output() const { return content_of(log_); }
  [[nodiscard]] const Child& process() const { return process_; }
  void kill() { process_.kill(); }

  [[nodiscard]] AssertionResult says(const std::string& words) const {
    const auto has_said = [&] { return output().find(words) != std::string::npos; };
    if (eventually([&] { return has_said() || status(); }) && has_said()) return AssertionSuccess();
    return AssertionFailure() << "it said: " << output();
  }

  [[nodiscard]] AssertionResult ends_with(int expected, const std::string& words = "") const {
    if (eventually([&] { return status().has_value(); }) && status() == expected)
      return says(words);
    return AssertionFailure() << "status " << status().value_or(-1) << ": " << output();
  }

  /// It must have been running until now.
  [[nodiscard]] AssertionResult stops_cleanly(int signal = SIGTERM) const {
    ::kill(process_.pid(), signal);
    return ends_with(0);
  }

 private:
  [[nodiscard]] std::optional<int> status() const {
    siginfo_t info{};
    ::waitid(P_PID, static_cast<id_t>(process_.pid()), &info, WEXITED | WNOHANG | WNOWAIT);
    if (info.si_pid == 0) return std::nullopt;
    return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
  }

  ScratchDirectory folder_;
  std::string log_ = folder_.path() / "log";
  Child process_;
};

/// Each entry is its ID and then its names and values.
using Content = std::vector<Strings>;

inline Content content_of(const Stream& stream) {
  Content content;
  for (const Entry& entry : stream.range()) {
    content.push_back({to_string(entry.id())});
    for (const auto& [name, value] : entry) {
      content.back().emplace_back(name);
      content.back().emplace_back(value);
    }
  }
  return content;
}

inline Content content_of(Server& server, const std::string& key = "s") {
  const Reply entries = server.call({"XRANGE", key, "-", "+"});
  Content content;
  for (const redisReply* entry : bridge::items(*entries)) {
    content.push_back({std::string(bridge::text(bridge::item(*entry, 0)))});
    for (const redisReply* word : bridge::items(bridge::item(*entry, 1))) {
      content.back().emplace_back(bridge::text(*word));
    }
  }
  return content;
}

/// One origin's entries as they were there.
inline Content from_origin(const Content& shared, const std::string& origin) {
  Content content;
  for (const Strings& entry : shared) {
    const Strings mark{"origin.name", origin, "origin.id"};
    if (entry.size() < 5 || !std::equal(mark.begin(), mark.end(), entry.end() - 4)) continue;
    content.push_back(Strings{entry.back()} + Strings(entry.begin() + 1, entry.end() - 4));
  }
  return content;
}

inline AssertionResult same(const Content& copy, const Content& original) {
  if (copy == original && !copy.empty()) return AssertionSuccess();
  return AssertionFailure() << copy.size() << " entries for " << original.size()
                            << "; they differ at index "
                            << std::ranges::mismatch(copy, original).in1 - copy.begin();
}

/// The stream is "s" at both ends. Entry number n has the ID n-0.
class BridgeTest : public StoreTest {
 protected:
  void SetUp() override {
    if (const auto found = differential::find_redis_server()) {
      program = *found;
      server.emplace(program);
      if (!server->says({"INFO", "server"}, "redis_version:6.")) return;
    }
    GTEST_SKIP() << "found no redis-server; point SHMQ_REDIS_SERVER at Redis 7 or later";
  }

  [[nodiscard]] Strings push(const Strings& options = {}) const {
    return Strings{"push", "s", server->port.url(), "--name", "out"} + options;
  }
  [[nodiscard]] Strings pull(const Strings& options = {}) const {
    return Strings{"pull", server->port.url(), "s"} + options;
  }

  void add(std::uint64_t count) {
    for (; count > 0; --count) {
      ++added;
      add_keyed(stream, added, 64, {.id = Id{added, 0}});
    }
  }
  void add_remote(std::uint64_t count) {
    for (; count > 0; --count) {
      ++added;
      server->call({"XADD", "s", std::to_string(added) + "-0", "n", make_payload(added, 64)});
    }
  }

  [[nodiscard]] static bool is_sent(const Stream& source) {
    const auto group = source.find_group("out");
    return group && group->info().last_delivered_id == source.last_id();
  }
  [[nodiscard]] bool gets_sent() const {
    return eventually([&] { return is_sent(stream); });
  }
  [[nodiscard]] bool gets_pulled() const {
    return eventually([&] { return stream.last_id() == Id{added, 0}; });
  }
  std::uint64_t remote_length() { return bridge::number(*server->call({"XLEN", "s"})); }
  bool remote_reaches(std::uint64_t length) {
    return eventually([&] { return remote_length() >= length; });
  }
  AssertionResult is_copied() { return same(content_of(*server), content_of(stream)); }

  const int rounds = is_soak() ? 300 : 20;
  std::string program;
  std::optional<Server> server;
  Stream stream = store.stream("s");
  std::uint64_t added = 0;
};

}  // namespace shmq::test::bridging
