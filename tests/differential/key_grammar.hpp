// More rows for grammar.hpp: strings, expiry and the whole namespace. They join only some of the
// sequences, since they leave few streams alive for long.
#pragma once

#include "differential/grammar.hpp"

namespace shmq::test::differential {

inline constexpr auto key_forms = std::to_array<Form>({
    {"SET", 4, "<name> <value>"},
    {"SET", 20, "<name> <value> [<if>] [GET] [<lifetime>]"},
    {"SET", 12, "<name> <value> <if-value> [GET] [<lifetime>]"},
    {"MSET", 4, "<name> <value> [<name> <value>] [<name> <value>]"},
    {"MSETNX", 6, "<name> <value> [<name> <value>] [<name> <value>]"},
    {"GETEX", 8, "<name> [<new-lifetime>]"},
    {"DELEX", 8, "<name> [<if-value>]"},
    {"APPEND", 4, "<name> <value>"},
    {"INCRBYFLOAT", 6, "<name> <float>"},
    {"RENAMENX", 6, "<name> <name>"},
    {"SETNX", 3, "<name> <value>"},
    {"SETEX", 2, "<name> <ttl> <value>"},
    {"PSETEX", 2, "<name> <ttl> <value>"},
    {"GET", 4, "<name>"},
    {"MGET", 2, "[<name>] [<name> <name>]"},
    {"GETSET", 2, "<name> <value>"},
    {"GETDEL", 3, "<name>"},
    {"STRLEN", 4, "<name>"},
    {"INCR", 2, "<name>"},
    {"DECR", 2, "<name>"},
    {"INCRBY", 2, "<name> <number>"},
    {"DECRBY", 2, "<name> <number>"},
    {"EXPIRE", 6, "<name> <ttl> [<expire-if>]"},
    {"PEXPIRE", 6, "<name> <ttl> [<expire-if>]"},
    {"EXPIREAT", 6, "<name> <deadline> [<expire-if>]"},
    {"PEXPIREAT", 6, "<name> <deadline> [<expire-if>] [<expire-if>]"},
    // So that GT and XX often find a deadline.
    {"SETEX", 8, "m 1000000 v"},
    {"EXPIRE", 4, "m 4000000000 <later>"},
    {"PEXPIRE", 4, "m 4000000000 <later>"},
    {"EXPIREAT", 4, "m 9000000000000 <later>"},
    {"PEXPIREAT", 4, "m 9000000000000 <later>"},
    {"TTL", 4, "<name>"},
    {"PTTL", 4, "<name>"},
    {"EXPIRETIME", 4, "<name>"},
    {"PEXPIRETIME", 4, "<name>"},
    {"PERSIST", 4, "<name>"},
    {"UNLINK", 4, "[<name>] [<name>]"},
    {"RENAME", 8, "<name> <name>"},
    {"TYPE", 2, "<name>"},
    {"KEYS", 4, "<glob>"},
    {"SCAN", 5, "0 [MATCH <glob>] [COUNT <count>] [TYPE <type>]"},
    {"DBSIZE", 2, "[<name>]"},
    {"FLUSHALL", 1, "<flush>"},
    {"FLUSHALL", 1, "[<flush> <flush>] [<flush>]"},
    {"FLUSHDB", 1, "<flush>"},
    {"FLUSHDB", 1, "[<flush> <flush>] [<flush>]"},
    {"CONFIG GET", 2, "[<setting>]"},
    {"CONFIG SET", 2, "notify-keyspace-events <letters>"},
});

inline constexpr auto key_rules = std::to_array<Rule>({
    {"<name>", "s|s|s|t|t|m|<key>|<rare-key>"},
    {"<value>", "v|<text>|<number>|<number>"},
    {"<number>", "0|1|7|-3|<next>|9223372036854775806|-9223372036854775807|<bad-number>"},
    {"<if>", "NX|XX"},
    {"<if-value>", "IFEQ v|IFNE v|IFEQ <value>|IFNE <value>"},
    {"<float>", "<number>|0.1|-2.5|3e20|-1e-18|0x1p4|+7|inf|nan|1e5000"},
    {"<new-lifetime>", "EX <ttl>|PX <ttl>|EXAT <deadline>|PXAT <deadline>|PERSIST"},
    {"<lifetime>", "EX <ttl>|PX <ttl>|EXAT <deadline>|PXAT <deadline>|KEEPTTL"},
    {"<ttl>", "1000000|2000000|3000000|4000000000|0|-1|9223372036854775807"},
    {"<deadline>", "9000000000000|9000000000001|9000000001499|1|0|-1|9223372036854775807"},
    {"<expire-if>", "NX|XX|GT|LT"},
    {"<later>", "GT|XX"},
    {"<glob>", "*|*|?*|??*|*?|a*|<key>"},
    {"<type>", "string|stream|sTream|list|hash"},
    {"<flush>", "SYNC|ASYNC"},
    {"<setting>", "notify-keyspace-events|notify-Keyspace-EVENTS|notify-k*|nothing"},
    // Without `m`, which shmq has for fewer commands.
    {"<letters>", "AKEnoc|AKEnoc|AKEnoc|AKEnoc|<few-letters>"},
    {"<few-letters>", "g$E|tK|gA|lxnE|g$lshzxetdaK|ncoE|?K"},
});

}  // namespace shmq::test::differential
