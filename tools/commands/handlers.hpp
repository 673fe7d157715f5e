// The functions that the command table points to, by source file.
#pragma once

#include "commands/table.hpp"

namespace shmq::commands {

// keys.cpp
Reply del(Call& call);
Reply exists(Call& call);
Reply ping(Call& call);
Reply type(Call& call);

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

// pubsub.cpp
Reply psubscribe(Call& call);
Reply publish(Call& call);
Reply pubsub_channels(Call& call);
Reply pubsub_numpat(Call& call);
Reply pubsub_numsub(Call& call);
Reply punsubscribe(Call& call);
Reply subscribe(Call& call);
Reply unsubscribe(Call& call);

}  // namespace shmq::commands
