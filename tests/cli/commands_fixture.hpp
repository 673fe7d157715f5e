// Sends commands to the real program and checks its replies.
#pragma once

#include <fnmatch.h>

#include <initializer_list>
#include <string>

#include <gtest/gtest.h>

#include "child.hpp"

namespace shmq::cli_test {

struct Step {
  std::string command;
  std::string reply;  ///< As JSON, where `*` stands for any text.
};

class Commands : public testing::Test {
 protected:
  static void expect_reply(const Step& step, const std::string& reply) {
    std::string pattern;
    for (const char byte : step.reply) {
      if (byte == '[' || byte == '\\') pattern += '\\';
      pattern += byte;
    }
    EXPECT_EQ(fnmatch(pattern.c_str(), reply.c_str(), 0), 0)
        << step.command << "\n  gave " << reply << "\n  not  " << step.reply;
  }

  /// Runs the steps in one long-lived process.
  void expect(std::initializer_list<Step> steps) {
    for (const Step& step : steps) expect_reply(step, session.ask(step.command));
  }

  /// Runs each step in a process of its own, through the shell.
  void expect_apart(std::initializer_list<Step> steps) const {
    for (const Step& step : steps) {
      Child child(sandbox, "shmq --json " + step.command);
      expect_end(child, step);
    }
  }

  /// Lets `blocked` fall asleep, runs `steps` elsewhere, and checks what it wakes up with.
  void expect_woken(const Step& blocked, std::initializer_list<Step> steps) const {
    Child child(sandbox, "shmq --json " + blocked.command);
    child.await_sleep();
    expect_apart(steps);
    expect_end(child, blocked);
  }

  static void expect_end(Child& child, const Step& step) {
    const Outcome outcome = child.finish();
    const bool fails = step.reply.starts_with(R"({"error")");
    EXPECT_EQ(outcome.status, fails ? 1 : 0) << step.command;
    expect_reply({step.command, step.reply + "\n"}, fails ? outcome.err : outcome.out);
  }

  Sandbox sandbox;
  Child session{sandbox, "shmq --json"};
};

inline std::string error(const std::string& text) { return R"({"error":")" + text + R"("})"; }

/// An entry as the tests below add them: `XADD key <ms> f v`.
inline std::string entry(int ms) { return R"([")" + std::to_string(ms) + R"(-0",["f","v"]])"; }

inline std::string entries(std::initializer_list<int> all) {
  std::string text;
  for (const int ms : all) text += (text.empty() ? "" : ",") + entry(ms);
  return "[" + text + "]";
}

/// What XREAD and XREADGROUP answer for one stream.
inline std::string from(const std::string& key, std::initializer_list<int> all) {
  return R"([[")" + key + R"(",)" + entries(all) + "]]";
}

inline Step add(const std::string& key, int ms) {
  return {"XADD " + key + " " + std::to_string(ms) + " f v", '"' + std::to_string(ms) + R"(-0")"};
}

inline constexpr const char* ok = R"("OK")";
inline constexpr const char* too_small =
    R"({"error":"ERR The ID specified in XADD is equal or smaller*)";
inline constexpr const char* invalid_id =
    R"({"error":"ERR Invalid stream ID specified as stream command argument"})";

}  // namespace shmq::cli_test
