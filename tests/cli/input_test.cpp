// Input to `put` and to line mode is read as it was written, or refused with the cause.
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <shmq/shmq.hpp>

#include "child.hpp"

namespace shmq::cli_test {
namespace {

using namespace std::string_literals;
using Entries = std::vector<std::string>;

class Input : public testing::Test {
 protected:
  /// The entries that `put` makes of the input, each as `name=value;` for every field.
  [[nodiscard]] Entries put(const std::string& options, const std::string& input) const {
    const Outcome outcome = run(sandbox, "shmq put s " + options, input);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const Batch batch = store.stream("s").range();
    Entries entries;
    for (const Entry& entry : batch) {
      std::string& text = entries.emplace_back();
      for (const Field& field : entry)
        text.append(field.name).append("=").append(field.value) += ';';
    }
    store.keys().remove("s");
    return entries;
  }

  void expect_refusal(const std::string& command, const std::string& input,
                      const std::string& cause) const {
    const Outcome outcome = run(sandbox, command, input);
    EXPECT_EQ(outcome.status, 1) << input;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, cause, outcome.out + outcome.err);
    EXPECT_EQ(store.stream("s").length(), 0U) << input;
  }

  Sandbox sandbox;
  Store store = Store::open(sandbox.store());
};

TEST_F(Input, LinesThatEndInCarriageReturnsAreRefused) {
  for (const char* command : {"shmq put s", "shmq put s --json"}) {
    expect_refusal(command, "{\"a\":1}\r{\"a\":2}\r", "line 1: it has carriage returns and no LF");
  }
  EXPECT_EQ(put("--field f", "1%\r2%\r\nlast\r"), (Entries{"f=1%\r2%;", "f=last;"}));
}

TEST_F(Input, WideEncodingsAreRefusedByTheirMarks) {
  for (const std::string& input :
       {"\xFF\xFEx\0\n\0"s, "\xFE\xFF\0x\0\n"s, "\xFF\xFE\0\0x\0\0\0"s, "\0\0\xFE\xFF\0\0\0x"s}) {
    for (const char* command : {"shmq", "shmq put s --keep-going", "shmq put s --json"}) {
      expect_refusal(command, input, "UTF-16 or UTF-32");
    }
  }
}

TEST_F(Input, AByteOrderMarkAloneIsNoLine) {
  EXPECT_EQ(put("--field f", "\xEF\xBB\xBF"), Entries{});
  EXPECT_EQ(put("--field f", "a\n\xEF\xBB\xBF"), Entries{"f=a;"});
}

TEST_F(Input, NumbersStayAsWritten) {
  EXPECT_EQ(put("--json", R"({"a":-0,"b":[0,-0,-0.0,1E+2,1e-999,-9223372036854775809]})"),
            Entries{"a=-0;b=[0,-0,-0.0,1E+2,1e-999,-9223372036854775809];"});
  expect_refusal("shmq put s --json", R"({"a":1e999})", "too large for a double");
}

TEST_F(Input, AnObjectThatTailCouldNotHavePrintedKeepsItsMembers) {
  EXPECT_EQ(put("--json", R"({"id":"2030-01","fields":[["a","b"]]}
{"id":"1-1","fields":[["a",1]]}
{"id":"1-1","fields":[["a",{"hex":10}]]}
{"id":"1-1","fields":[["a","b"]],"fields":2}
{"id":"1-1","fields":[["a",{"hex":"41"}]]})"),
            (Entries{R"(id=2030-01;fields=[["a","b"]];)", R"(id=1-1;fields=[["a",1]];)",
                     R"(id=1-1;fields=[["a",{"hex":10}]];)",
                     R"(id=1-1;fields=[["a","b"]];fields=2;)", "a=A;"}));
}

TEST_F(Input, AListCannotKeepIds) {
  store.list("l").push(Side::right, "first");
  expect_refusal("shmq put l --json --keep-ids", R"({"id":"1-1","fields":[["a","b"]]})", "no IDs");
  EXPECT_EQ(store.list("l").length(), 1U);
}

TEST_F(Input, LineModeDropsNoBackslash) {
  for (const char* value : {R"("C:\dir")", R"("\u00e9")", R"("\x4")", R"("\xZZ")"}) {
    expect_refusal("shmq", "XADD s 1 f "s + value, "line 1: a backslash between double quotes");
  }
}

TEST_F(Input, LineModeSplitsOnlyAtSpacesAndTabs) {
  EXPECT_EQ(run(sandbox, "shmq --json", "RPUSH l a\fb\t\vc\nLRANGE l 0 -1\n").out,
            "2\n[\"a\\fb\",\"\\u000bc\"]\n");
}

}  // namespace
}  // namespace shmq::cli_test
