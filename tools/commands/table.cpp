#include "commands/table.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "commands/handlers.hpp"
#include "common/text.hpp"

namespace shmq::commands {
namespace {

Reply help_for(std::string_view name) {
  Array lines;
  for (const Command& command : command_table()) {
    if (command.name == name) lines.emplace_back(command.usage());
  }
  return lines;
}

Reply xgroup_help(Call& /*call*/) { return help_for("XGROUP"); }
Reply xinfo_help(Call& /*call*/) { return help_for("XINFO"); }
Reply config_help(Call& /*call*/) { return help_for("CONFIG"); }
Reply pubsub_help(Call& /*call*/) { return help_for("PUBSUB"); }

constexpr auto table = std::to_array<Command>({
    {"XADD", "", 4, many, xadd,
     "key [NOMKSTREAM] [KEEPREF|DELREF|ACKED] [IDMP producer message|IDMPAUTO producer] "
     "[MAXLEN|MINID [=|~] threshold [LIMIT count]] *|id field value..."},
    {"XLEN", "", 1, 1, xlen, "key"},
    {"XRANGE", "", 3, many, xrange, "key start end [COUNT count]"},
    {"XREVRANGE", "", 3, many, xrevrange, "key end start [COUNT count]"},
    {"XREAD", "", 3, many, xread, "[COUNT count] [BLOCK ms] STREAMS key... id|$|+..."},
    {"XTRIM", "", 3, many, xtrim,
     "key MAXLEN|MINID [=|~] threshold [LIMIT count] [KEEPREF|DELREF|ACKED]"},
    {"XDEL", "", 2, many, xdel, "key id..."},
    {"XDELEX", "", 4, many, xdelex, "key [KEEPREF|DELREF|ACKED] IDS count id..."},
    {"XSETID", "", 2, many, xsetid, "key id [ENTRIESADDED count] [MAXDELETEDID id]"},
    {"XCFGSET", "", 1, many, xcfgset, "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]"},
    {"XINFO", "STREAM", 1, many, xinfo_stream, "key [FULL [COUNT count]]"},
    {"XINFO", "GROUPS", 1, 1, xinfo_groups, "key"},
    {"XINFO", "CONSUMERS", 2, 2, xinfo_consumers, "key group"},
    {"XINFO", "HELP", 0, 0, xinfo_help, ""},
    {"XGROUP", "CREATE", 3, many, xgroup_create, "key group id|$ [MKSTREAM] [ENTRIESREAD count]"},
    {"XGROUP", "SETID", 3, many, xgroup_setid, "key group id|$ [ENTRIESREAD count]"},
    {"XGROUP", "DESTROY", 2, 2, xgroup_destroy, "key group"},
    {"XGROUP", "CREATECONSUMER", 3, 3, xgroup_createconsumer, "key group consumer"},
    {"XGROUP", "DELCONSUMER", 3, 3, xgroup_delconsumer, "key group consumer"},
    {"XGROUP", "HELP", 0, 0, xgroup_help, ""},
    {"XREADGROUP", "", 6, many, xreadgroup,
     "GROUP group consumer [COUNT count] [BLOCK ms] [CLAIM min-idle-ms] [NOACK] "
     "STREAMS key... id|>..."},
    {"XACK", "", 3, many, xack, "key group id..."},
    {"XACKDEL", "", 5, many, xackdel, "key group [KEEPREF|DELREF|ACKED] IDS count id..."},
    {"XNACK", "", 6, many, xnack,
     "key group SILENT|FAIL|FATAL IDS count id... [RETRYCOUNT count] [FORCE]"},
    {"XPENDING", "", 2, many, xpending, "key group [[IDLE ms] start end count [consumer]]"},
    {"XCLAIM", "", 5, many, xclaim,
     "key group consumer min-idle-ms id... [IDLE ms] [TIME unix-ms] [RETRYCOUNT count] [FORCE] "
     "[JUSTID] [LASTID id]"},
    {"XAUTOCLAIM", "", 5, many, xautoclaim,
     "key group consumer min-idle-ms start [COUNT count] [JUSTID]"},
    {"LPUSH", "", 2, many, lpush, "key element..."},
    {"RPUSH", "", 2, many, rpush, "key element..."},
    {"LPUSHX", "", 2, many, lpushx, "key element..."},
    {"RPUSHX", "", 2, many, rpushx, "key element..."},
    {"LPOP", "", 1, 2, lpop, "key [count]"},
    {"RPOP", "", 1, 2, rpop, "key [count]"},
    {"BLPOP", "", 2, many, blpop, "key... seconds"},
    {"BRPOP", "", 2, many, brpop, "key... seconds"},
    {"LMPOP", "", 3, many, lmpop, "numkeys key... LEFT|RIGHT [COUNT count]"},
    {"BLMPOP", "", 4, many, blmpop, "seconds numkeys key... LEFT|RIGHT [COUNT count]"},
    {"LMOVE", "", 4, 4, lmove, "source target LEFT|RIGHT LEFT|RIGHT"},
    {"BLMOVE", "", 5, 5, blmove, "source target LEFT|RIGHT LEFT|RIGHT seconds"},
    {"RPOPLPUSH", "", 2, 2, rpoplpush, "source target"},
    {"BRPOPLPUSH", "", 3, 3, brpoplpush, "source target seconds"},
    {"LLEN", "", 1, 1, llen, "key"},
    {"LINDEX", "", 2, 2, lindex, "key index"},
    {"LPOS", "", 2, many, lpos, "key element [RANK rank] [COUNT count] [MAXLEN length]"},
    {"LRANGE", "", 3, 3, lrange, "key first last"},
    {"LTRIM", "", 3, 3, ltrim, "key first last"},
    {"LREM", "", 3, 3, lrem, "key count element"},
    {"PUBLISH", "", 2, 2, publish, "channel message"},
    {"SUBSCRIBE", "", 1, many, subscribe, "channel..."},
    {"PSUBSCRIBE", "", 1, many, psubscribe, "pattern..."},
    {"UNSUBSCRIBE", "", 0, many, unsubscribe, "[channel...]"},
    {"PUNSUBSCRIBE", "", 0, many, punsubscribe, "[pattern...]"},
    {"SPUBLISH", "", 2, 2, spublish, "shard-channel message"},
    {"SSUBSCRIBE", "", 1, many, ssubscribe, "shard-channel..."},
    {"SUNSUBSCRIBE", "", 0, many, sunsubscribe, "[shard-channel...]"},
    {"PUBSUB", "CHANNELS", 0, many, pubsub_channels, "[pattern]"},
    {"PUBSUB", "NUMSUB", 0, many, pubsub_numsub, "[channel...]"},
    {"PUBSUB", "NUMPAT", 0, 0, pubsub_numpat, ""},
    {"PUBSUB", "SHARDCHANNELS", 0, many, pubsub_shardchannels, "[pattern]"},
    {"PUBSUB", "SHARDNUMSUB", 0, many, pubsub_shardnumsub, "[shard-channel...]"},
    {"PUBSUB", "HELP", 0, 0, pubsub_help, ""},
    {"SET", "", 2, many, set,
     "key value [NX|XX|IFEQ old|IFNE old] [GET] [EX|PX|EXAT|PXAT time | KEEPTTL]"},
    {"SETNX", "", 2, 2, setnx, "key value"},
    {"SETEX", "", 3, 3, setex, "key seconds value"},
    {"PSETEX", "", 3, 3, psetex, "key ms value"},
    {"MSET", "", 2, many, mset, "(key value)..."},
    {"MSETNX", "", 2, many, msetnx, "(key value)..."},
    {"APPEND", "", 2, 2, append, "key value"},
    {"GET", "", 1, 1, get, "key"},
    {"MGET", "", 1, many, mget, "key..."},
    {"GETSET", "", 2, 2, getset, "key value"},
    {"GETDEL", "", 1, 1, getdel, "key"},
    {"GETEX", "", 1, many, getex, "key [EX|PX|EXAT|PXAT time | PERSIST]"},
    {"DELEX", "", 1, many, delex, "key [IFEQ|IFNE value]"},
    {"STRLEN", "", 1, 1, string_length, "key"},
    {"INCR", "", 1, 1, incr, "key"},
    {"DECR", "", 1, 1, decr, "key"},
    {"INCRBY", "", 2, 2, incrby, "key amount"},
    {"DECRBY", "", 2, 2, decrby, "key amount"},
    {"INCRBYFLOAT", "", 2, 2, incrbyfloat, "key amount"},
    {"EXPIRE", "", 2, many, expire, "key seconds [NX|XX|GT|LT]"},
    {"PEXPIRE", "", 2, many, pexpire, "key ms [NX|XX|GT|LT]"},
    {"EXPIREAT", "", 2, many, expireat, "key unix-seconds [NX|XX|GT|LT]"},
    {"PEXPIREAT", "", 2, many, pexpireat, "key unix-ms [NX|XX|GT|LT]"},
    {"TTL", "", 1, 1, ttl, "key"},
    {"PTTL", "", 1, 1, pttl, "key"},
    {"EXPIRETIME", "", 1, 1, expiretime, "key"},
    {"PEXPIRETIME", "", 1, 1, pexpiretime, "key"},
    {"PERSIST", "", 1, 1, persist, "key"},
    {"UNLINK", "", 1, many, del, "key..."},
    {"DEL", "", 1, many, del, "key..."},
    {"EXISTS", "", 1, many, exists, "key..."},
    {"RENAME", "", 2, 2, rename_key, "source target"},
    {"RENAMENX", "", 2, 2, renamenx, "source target"},
    {"TYPE", "", 1, 1, type, "key"},
    {"KEYS", "", 1, 1, matching_keys, "pattern"},
    {"SCAN", "", 1, many, scan, "cursor [MATCH pattern] [COUNT count] [TYPE type]"},
    {"DBSIZE", "", 0, 0, dbsize, ""},
    {"FLUSHALL", "", 0, many, flushall, "[SYNC|ASYNC]"},
    {"FLUSHDB", "", 0, many, flushall, "[SYNC|ASYNC]"},
    {"CONFIG", "GET", 1, many, config_get, "pattern..."},
    {"CONFIG", "SET", 2, many, config_set, "(appendfsync|notify-keyspace-events value)..."},
    {"CONFIG", "HELP", 0, 0, config_help, ""},
    {"PING", "", 0, 1, ping, "[message]"},
    {"TIME", "", 0, 0, server_time, ""},
});

// Redis's commands for the same types that shmq lacks.
constexpr auto unsupported =
    std::to_array<std::string_view>({"GETRANGE", "SETRANGE", "COPY", "DUMP", "RESTORE", "MOVE",
                                     "RANDOMKEY", "TOUCH", "LINSERT", "LSET"});

// How much of the caller's words an error repeats.
constexpr std::size_t quoted_bytes = 128;

std::string error_name(std::string_view name, std::string_view subcommand = {}) {
  std::string text(name);
  if (!subcommand.empty()) text.append("|").append(subcommand);
  return common::lower_case(text);
}

[[noreturn]] void refuse_unknown(std::string_view name, Words arguments) {
  for (const std::string_view known : unsupported) {
    if (is_keyword(name, known)) refuse_unsupported(known);
  }
  std::string quoted;
  for (const std::string_view argument : arguments) {
    if (quoted.size() >= quoted_bytes) break;
    const std::string_view shown = argument.substr(0, quoted_bytes - quoted.size());
    quoted.append("'").append(shown).append("' ");
  }
  throw Refusal{"ERR unknown command '", name.substr(0, quoted_bytes),
                arguments.empty() ? "'" : "', with args beginning with: ", quoted};
}

const Command& take_subcommand(std::span<const Command> commands, std::string_view name,
                               Arguments& words) {
  if (words.empty()) refuse_arity(error_name(name));
  for (const Command& command : commands) {
    if (command.name == name && words.take_keyword(command.subcommand)) return command;
  }
  throw Refusal{"ERR unknown subcommand '", words.peek().substr(0, quoted_bytes), "'. Try ", name,
                " HELP."};
}

}  // namespace

std::string Command::usage() const {
  std::string text(name);
  for (const std::string_view part : {subcommand, syntax}) {
    if (!part.empty()) text.append(" ").append(part);
  }
  return text;
}

std::string Command::full_name() const { return error_name(name, subcommand); }

void Command::check_allowed_while_subscribed() const {
  if (name.ends_with("SUBSCRIBE") || name == "PING") return;
  throw Refusal{"ERR Can't execute '", full_name(),
                "': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in "
                "this context"};
}

std::span<const Command> command_table() noexcept { return table; }

CommandIndex::CommandIndex(std::span<const Command> commands)
    : commands_(commands), by_name_(std::bit_ceil(4 * commands.size() + 1)) {
  for (const Command& command : commands) {
    const Command*& slot = by_name_[slot_of(command.name)];
    if (slot == nullptr) slot = &command;
  }
}

std::size_t CommandIndex::slot_of(std::string_view name) const noexcept {
  std::size_t hash = 0;
  for (const char letter : name.substr(0, quoted_bytes)) {
    hash = 31 * hash + static_cast<unsigned char>(letter | ' ');
  }
  for (;; ++hash) {
    const std::size_t slot = hash & (by_name_.size() - 1);
    if (by_name_[slot] == nullptr || is_keyword(name, by_name_[slot]->name)) return slot;
  }
}

const Command& CommandIndex::take(Arguments& words) const {
  const std::string_view name = words.take();
  const Command* const found = by_name_[slot_of(name)];
  if (found == nullptr) refuse_unknown(name, words.rest());
  const Command& first = *found;
  const Command& command =
      first.subcommand.empty() ? first : take_subcommand(commands_, first.name, words);
  if (words.size() < command.min_arguments || words.size() > command.max_arguments) {
    refuse_arity(command.full_name());
  }
  return command;
}

const Command& take_command(Arguments& words) {
  static const CommandIndex index(table);
  return index.take(words);
}

}  // namespace shmq::commands
