// The functions that the command table points to, by source file.
#pragma once

#include "commands/call.hpp"

namespace shmq::commands {

// keys.cpp
Reply dbsize(Call& call);
Reply del(Call& call);
Reply exists(Call& call);
Reply flushall(Call& call);
Reply matching_keys(Call& call);
Reply ping(Call& call);
Reply rename_key(Call& call);
Reply renamenx(Call& call);
Reply scan(Call& call);
Reply type(Call& call);

// settings.cpp
Reply config_get(Call& call);
Reply config_set(Call& call);
Reply server_time(Call& call);

// deadlines.cpp
Reply expire(Call& call);
Reply expireat(Call& call);
Reply expiretime(Call& call);
Reply persist(Call& call);
Reply pexpire(Call& call);
Reply pexpireat(Call& call);
Reply pexpiretime(Call& call);
Reply pttl(Call& call);
Reply ttl(Call& call);

// strings.cpp
Reply append(Call& call);
Reply decr(Call& call);
Reply decrby(Call& call);
Reply delex(Call& call);
Reply get(Call& call);
Reply getdel(Call& call);
Reply getex(Call& call);
Reply getset(Call& call);
Reply incr(Call& call);
Reply incrby(Call& call);
Reply incrbyfloat(Call& call);
Reply mget(Call& call);
Reply mset(Call& call);
Reply msetnx(Call& call);
Reply psetex(Call& call);
Reply set(Call& call);
Reply setex(Call& call);
Reply setnx(Call& call);
Reply string_length(Call& call);

// streams.cpp
Reply xackdel(Call& call);
Reply xadd(Call& call);
Reply xdel(Call& call);
Reply xdelex(Call& call);
Reply xlen(Call& call);
Reply xrange(Call& call);
Reply xrevrange(Call& call);
Reply xtrim(Call& call);

// stream_info.cpp
Reply xcfgset(Call& call);
Reply xinfo_consumers(Call& call);
Reply xinfo_groups(Call& call);
Reply xinfo_stream(Call& call);
Reply xsetid(Call& call);

// reads.cpp
Reply xread(Call& call);
Reply xreadgroup(Call& call);

// groups.cpp
Reply xgroup_create(Call& call);
Reply xgroup_createconsumer(Call& call);
Reply xgroup_delconsumer(Call& call);
Reply xgroup_destroy(Call& call);
Reply xgroup_setid(Call& call);

// pending.cpp
Reply xack(Call& call);
Reply xautoclaim(Call& call);
Reply xclaim(Call& call);
Reply xnack(Call& call);
Reply xpending(Call& call);

// lists.cpp
Reply blmove(Call& call);
Reply blmpop(Call& call);
Reply blpop(Call& call);
Reply brpop(Call& call);
Reply brpoplpush(Call& call);
Reply lindex(Call& call);
Reply llen(Call& call);
Reply lmove(Call& call);
Reply lmpop(Call& call);
Reply lpop(Call& call);
Reply lpos(Call& call);
Reply lpush(Call& call);
Reply lpushx(Call& call);
Reply lrange(Call& call);
Reply lrem(Call& call);
Reply ltrim(Call& call);
Reply rpop(Call& call);
Reply rpoplpush(Call& call);
Reply rpush(Call& call);
Reply rpushx(Call& call);

// pubsub.cpp
Reply psubscribe(Call& call);
Reply publish(Call& call);
Reply pubsub_channels(Call& call);
Reply pubsub_numpat(Call& call);
Reply pubsub_numsub(Call& call);
Reply pubsub_shardchannels(Call& call);
Reply pubsub_shardnumsub(Call& call);
Reply punsubscribe(Call& call);
Reply spublish(Call& call);
Reply ssubscribe(Call& call);
Reply subscribe(Call& call);
Reply sunsubscribe(Call& call);
Reply unsubscribe(Call& call);

}  // namespace shmq::commands
