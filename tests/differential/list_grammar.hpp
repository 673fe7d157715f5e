// More rows for grammar.hpp: lists. They join some of the sequences that have key_grammar.hpp's.
#pragma once

#include "differential/grammar.hpp"

namespace shmq::test::differential {

inline constexpr auto list_forms = std::to_array<Form>({
    {"LPUSH", 10, "<list> <element> [<element> <element>]"},
    {"RPUSH", 10, "<list> <element> [<element> <element>]"},
    {"LPUSHX", 2, "<list> <element> [<element>]"},
    {"RPUSHX", 2, "<list> <element> [<element>]"},
    {"LPOP", 4, "<list> [<count>]"},
    {"RPOP", 4, "<list> [<count>]"},
    {"BLPOP", 3, "[<list>] <list> <timeout>"},
    {"BRPOP", 3, "[<list>] <list> <timeout>"},
    {"LMPOP", 4, "<lists> <side> [COUNT <count>]"},
    {"BLMPOP", 3, "<timeout> <lists> <side> [COUNT <count>]"},
    {"LPOS", 6, "<list> <element> [RANK <index>] [COUNT <count>] [MAXLEN <count>]"},
    {"LMOVE", 4, "<list> <list> <side> <side>"},
    {"BLMOVE", 3, "<list> <list> <side> <side> <timeout>"},
    {"RPOPLPUSH", 2, "<list> <list>"},
    {"BRPOPLPUSH", 2, "<list> <list> <timeout>"},
    {"LLEN", 2, "<list>"},
    {"LINDEX", 3, "<list> <index>"},
    {"LRANGE", 3, "<list> 0 -1"},
    {"LRANGE", 3, "<list> <index> <index>"},
    {"LTRIM", 3, "<list> <index> <index>"},
    {"LREM", 4, "<list> <index> <element>"},
    {"EXPIRE", 2, "<list> 1000000"},
    {"TTL", 3, "<list>"},
    {"TYPE", 1, "<list>"},
    {"DEL", 1, "<list>"},
});

inline constexpr auto list_rules = std::to_array<Rule>({
    {"<list>", "q|q|q|q|r|r|<name>"},
    {"<lists>", "1 <list>|1 <list>|2 <list> <list>|<count> <list>"},
    {"<element>", "x|x|y|<next>|<text>"},
    {"<side>", "LEFT|RIGHT"},
    {"<index>", "0|0|1|2|5|-1|-1|-2|-5|<far-index>"},
    {"<far-index>", "100|-100|9223372036854775807|-9223372036854775808"},
    {"<timeout>", "0.001|0.001|0.001|1e-4|.0005|<odd-timeout>"},
    {"<odd-timeout>", "-1|inf|-inf|nan|1e30|1e9999|0x1p-11|+.001|.001s"},
});

}  // namespace shmq::test::differential
