// Looking at a private store: at its files, or through the inspector's commands in a shell or tmux.
#pragma once

#include <fstream>

#include <gmock/gmock.h>

#include "cli/child.hpp"
#include "support/support.hpp"

namespace shmq::test {

inline int rounds(int usual) { return std::getenv("SHMQ_SOAK") != nullptr ? 10 * usual : usual; }

inline std::string content_of(const std::filesystem::path& file) {
  std::string bytes(std::filesystem::file_size(file), '\0');
  std::ifstream(file).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  return bytes;
}

inline std::string faults_of(const Observer& observer) {
  std::string text;
  for (const Finding& finding : observer.check()) {
    if (finding.severity == Finding::Severity::fault)
      text += finding.file + ": " + finding.problem + '\n';
  }
  return text;
}

class Inspector : public ::testing::Test {
 protected:
  [[nodiscard]] Store open() const {
    return Store::open(sandbox.store(), {.sync = SyncPolicy::never()});
  }
  [[nodiscard]] cli_test::Outcome run(const std::string& command,
                                      std::string_view input = {}) const {
    return cli_test::run(sandbox, command, input);
  }
  std::string output(const std::string& command, std::string_view input = {}) const {
    const cli_test::Outcome outcome = run(command, input);
    EXPECT_EQ(outcome.status, 0) << command << '\n' << outcome.err;
    return outcome.out;
  }
  [[nodiscard]] std::string refusal(const std::string& command, std::string_view input = {},
                                    int status = 1) const {
    const cli_test::Outcome outcome = run(command, input);
    EXPECT_EQ(outcome.status, status) << command;
    return outcome.err;
  }

  /// A full stream, held up by a consumer that has died.
  void make_stuck(std::string_view name) const {
    const Stream stream = open().stream(name, {.capacity = 64 * kib});
    while (stream.try_add({{"user", "42"}})) {
    }
    static_cast<void>(stream.group("billing").consumer("w1").read({.count = 10}));
  }

  cli_test::Sandbox sandbox;
};

class InTerminal : public Inspector {
 protected:
  void SetUp() override {
    if (run("tmux -V").status != 0) GTEST_SKIP() << "tmux is not installed";
  }
  void TearDown() override { static_cast<void>(run("tmux -S socket kill-server")); }

  std::string tmux(const std::string& words) const {
    return output("tmux -u -S socket -f /dev/null " + words);
  }
  void start(const std::string& command) const {
    tmux(
        "new-session -d -x 80 -y 24 sh -c 'export LC_ALL=C.UTF-8 SHMQ_HISTORY=history; a=$(stty "
        "-g); " +
        command + "; s=$?; [ $a = $(stty -g) ] && echo restored $s; exec cat'");
  }
  /// Returns the screen, with its colours, once it matches.
  std::string await(const std::string& pattern) const {
    std::string screen;
    EXPECT_TRUE(eventually([&] {
      return testing::Value(screen = tmux("capture-pane -p"), testing::ContainsRegex(pattern));
    })) << pattern
        << '\n'
        << screen;
    return tmux("capture-pane -p -e");
  }
};

}  // namespace shmq::test
