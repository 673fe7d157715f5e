// The commands that the differential test sends. A new command is a row of `forms`.
//
// In a pattern, `<name>` stands for one alternative of that rule, `[...]` is there half of the time
// and does not nest, and `''` is the empty word. Repeating an alternative makes it likelier. Two
// rules are built in: `<next>` is a number that grows as a sequence goes on, and `<seen>` is an ID
// from a recent reply. The generator makes the malformed commands by damaging these.
#pragma once

#include <array>
#include <string_view>

namespace shmq::test::differential {

struct Form {
  std::string_view name;  ///< With its subcommand.
  unsigned weight;
  std::string_view pattern;
};

inline constexpr auto forms = std::to_array<Form>({
    {"XADD", 18, "<key> <new-id> <field> [<field>]"},
    {"XADD", 6, "<key> [NOMKSTREAM] [<trim>] [<references>] <new-id> <field>"},
    {"XADD", 1, "ahead 9000000000000-* <field>"},
    {"XADD", 5, "ahead [NOMKSTREAM] <token> [<trim>] * <pair> [<pair>]"},
    {"XCFGSET", 1, "<token-key> [IDMP-DURATION <seconds>] [IDMP-MAXSIZE <count>]"},
    {"XTRIM", 3, "<key> <trim> [<references>]"},
    {"XDEL", 2, "<key> <id> [<id>]"},
    {"XDELEX", 2, "<key> [<references>] <ids>"},
    {"XSETID", 2, "<key> <last> [ENTRIESADDED <added>] [MAXDELETEDID <id>]"},
    {"XINFO STREAM", 4, "<token-key> [<full>]"},
    {"XINFO GROUPS", 3, "<key>"},
    {"XINFO CONSUMERS", 2, "<key> <group>"},
    {"XLEN", 2, "<key>"},
    {"XRANGE", 4, "<key> <start> <end> [COUNT <count>]"},
    {"XREVRANGE", 4, "<key> <end> <start> [COUNT <count>]"},
    {"XREAD", 5, "[COUNT <count>] [BLOCK 1] STREAMS <read>"},
    {"XGROUP CREATE", 8, "<key> <group> <position> [MKSTREAM]"},
    {"XGROUP CREATE", 1, "<key> <group> <position> [MKSTREAM] ENTRIESREAD <count>"},
    {"XGROUP SETID", 3, "<key> <group> <position>"},
    {"XGROUP SETID", 1, "<key> <group> <position> [ENTRIESREAD <count>]"},
    {"XGROUP DESTROY", 1, "<key> <group>"},
    {"XGROUP CREATECONSUMER", 2, "<key> <group> <consumer>"},
    {"XGROUP DELCONSUMER", 2, "<key> <group> <consumer>"},
    {"XREADGROUP", 16, "GROUP <group> <consumer> [<how>] [<how>] STREAMS <group-read>"},
    {"XREADGROUP", 4, "GROUP <group> <consumer> [<how>] CLAIM <idle> STREAMS <group-read>"},
    {"XACKDEL", 3, "<key> <group> [<references>] <ids>"},
    {"XNACK", 4, "<key> <group> <blame> <ids> [RETRYCOUNT <count>] [FORCE]"},
    {"XACK", 5, "<key> <group> <id> [<id>] [<id> <id>]"},
    {"XPENDING", 3, "<key> <group>"},
    {"XPENDING", 6, "<key> <group> [IDLE <idle>] <start> <end> <count> [<consumer>]"},
    {"XCLAIM", 3, "<key> <group> <consumer> <idle> <id> [<id>] [<id> <id>]"},
    {"XCLAIM", 6, "<key> <group> <consumer> <idle> <id> [<id>] <claim> [<claim>] [<claim>]"},
    {"XAUTOCLAIM", 4, "<key> <group> <consumer> <idle> <start> [COUNT <count>] [JUSTID]"},
    {"DEL", 1, "[<rare-key>] [<rare-key>]"},
    {"EXISTS", 1, "[<key>] [<key>]"},
    {"TYPE", 1, "<key>"},
    {"PING", 1, "[<text>] [<text>]"},
    {"TIME", 1, "[<text>]"},
    {"XUNKNOWN", 1, "[<key>] [<junk> <junk>]"},
});

struct Rule {
  std::string_view name;
  std::string_view alternatives;  ///< Patterns, separated by `|`.
};

inline constexpr auto rules = std::to_array<Rule>({
    {"<key>", "a|a|a|a|a|a|b|b|<rare-key>"},
    {"<rare-key>", "a|b|A|''|../\xff\r\n"},
    {"<token-key>", "<key>|<key>|ahead"},
    {"<group>", "g|g|g|g|g|g|g|h|h|<odd-name>"},
    {"<consumer>", "ann|ann|ann|bob|bob|<odd-name>"},
    {"<odd-name>", "''|G|\xff\r\n"},
    {"<field>", "<text> <text>"},
    {"<text>", "f|f|payload|<next>|''|007|<zero-byte>|caf\xc3\xa9\r\n"},
    {"<zero-byte>", {"x\0y", 3}},

    {"<new-id>", "<next>-*|<next>-*|<next>-*|<next>-*|<other-new-id>"},
    {"<other-new-id>", "<next>|<next>-1|<next>-2|<next>-3|<odd-new-id>"},
    {"<odd-new-id>", "*|*|0-*|0-0|<id>|<next>-18446744073709551615|<far-id>"},
    {"<id>", "<seen>|<seen>|<seen>|<seen>|<seen>|<seen>|<seen>|<next>|0|<odd-id>"},
    {"<odd-id>", "0-1|1|2-1|03-00|<far-id>"},
    // Ahead of the clock, where `*` has only one right answer.
    {"<far-id>", "9000000000000-18446744073709551614|9000000000000|18446744073709551615|<last-id>"},
    {"<last-id>", "18446744073709551615-18446744073709551614|<max-id>"},
    {"<max-id>", "18446744073709551615-18446744073709551615"},
    {"<start>", "-|-|-|-|<id>|<id>|(<id>|(<id>|+"},
    {"<end>", "+|+|+|+|<id>|<id>|(<id>|(<id>|-"},
    {"<position>", "0|0|0|$|<id>"},

    {"<count>", "1|1|2|3|10|10|0|-1|9223372036854775807"},
    {"<idle>", "0|0|0|0|-1|3600000|9223372036854775807"},
    {"<trim>", "MAXLEN [=] <length>|MINID [=] <id>|MAXLEN ~ <length> [LIMIT <count>]|<rough-id>"},
    {"<rough-id>", "MINID ~ <id> [LIMIT <count>]"},
    {"<references>", "KEEPREF|DELREF|ACKED"},
    {"<ids>", "IDS 1 <id>|IDS 2 <id> <id>|IDS 4 <id> <id> <id> <id>"},
    {"<blame>", "SILENT|SILENT|FAIL|FAIL|FATAL"},
    {"<claim>", "FORCE|FORCE|JUSTID|IDLE <idle>|TIME <time>|RETRYCOUNT <count>|LASTID <id>"},
    {"<time>", "0|1000|-1|9000000000000"},
    {"<token>", "IDMP <producer> <message>|IDMPAUTO <producer>"},
    {"<producer>", "p|p|p|q"},
    {"<message>", "m|n|o|<next>"},
    {"<pair>", "f v|f w|g v"},
    {"<seconds>", "100|500|86400|86401"},
    {"<last>", "<next>|<next>-5|<id>"},
    {"<added>", "<count>|1000|<next>"},
    {"<full>", "FULL|FULL COUNT <count>"},
    {"<length>", "0|1|2|3|5|8|13"},
    {"<read>", "<key> <after>|<key> <after>|<key> <key> <after> <after>"},
    {"<after>", "0|0|<id>|<id>|$|+"},
    {"<how>", "COUNT <count>|COUNT 1|COUNT 2|COUNT 3|NOACK|BLOCK 1"},
    {"<group-read>", "<key> <from>|<key> <from>|<key> <from>|<key> <key> <from> <from>"},
    {"<from>", ">|>|>|>|0|<id>"},

    // What damage puts into a command.
    {"<junk>", "<symbol>|<keyword>|<bad-number>|<bad-id>|<id>|<count>|<key>"},
    {"<symbol>", "*|$|>|+|-|~|=|(|(-|(+|''"},
    {"<keyword>",
     "COUNT|BLOCK|STREAMS|GROUP|NOACK|MAXLEN|MINID|LIMIT|NOMKSTREAM|MKSTREAM|IDLE|CLAIM|IDS|FORCE|"
     "JUSTID|RETRYCOUNT|ENTRIESREAD|IDMP|IDMPAUTO|FULL|<references>"},
    {"<bad-number>", "x|1.5|1e1|01|-0|-9223372036854775808|9223372036854775808"},
    {"<bad-id>", "1-|1-x|1-2-3|1--1|*-1|-*|1-*|1-1-*|(0-0|(<max-id>|<too-large>|1-<too-large>"},
    {"<too-large>", "18446744073709551616"},
});

}  // namespace shmq::test::differential
