// shmq: streams, lists, pub/sub and keys in shared memory, with no server. Start at Store::open.
//
// Holds for every call unless its own comment, or its class's, says otherwise:
//  - Blocking. It never waits for another process, living, paused or dead. In a store on a disk, a
//    write waits for its sync as the SyncPolicy says, and after a reboot the first to open the
//    store or a key recovers it while others wait.
//  - Errors. It throws shmq::Error (see error.hpp) or std::bad_alloc. It has then changed nothing,
//    except that a call on several entries or keys keeps what it has done so far. Beside the codes
//    that it names, any call that uses a store can throw:
//      removed           within a second of the store's files being removed;
//      corrupt, foreign_file, version_mismatch or permission_denied
//                        for a file that it cannot use;
//      no_space          if it needs a page, and the file system is full;
//      limit_reached     past limits::pins_per_stream or, to sleep, limits::sleepers_per_store;
//      invalid_argument  for options that their struct rules out, such as a count of 0;
//      sync_failed       for a write on a disk, which may have taken effect;
//    and the errno of any other system call that fails.
//  - Threads. Each class says whether threads may share it. Assigning to an object, or destroying
//    it, is never thread-safe. Options, results and IDs are plain values that touch no store.
//  - Handles keep what they need alive, so a Consumer may outlive the Store it came from.
//  - After fork() the child may go on using Store, Stream, Group, Reader, Consumer and List
//    handles: it is attached afresh on first use. A Batch, Reservation, Subscriber or Requester
//    stays the parent's; the child may only destroy its copy.
#pragma once

#include <shmq/dead_letters.hpp>
#include <shmq/deferred_sync.hpp>
#include <shmq/entry.hpp>
#include <shmq/error.hpp>
#include <shmq/group.hpp>
#include <shmq/id.hpp>
#include <shmq/keys.hpp>
#include <shmq/list.hpp>
#include <shmq/listener.hpp>
#include <shmq/maintenance.hpp>
#include <shmq/observer.hpp>
#include <shmq/options.hpp>
#include <shmq/reader.hpp>
#include <shmq/request.hpp>
#include <shmq/selector.hpp>
#include <shmq/snapshot.hpp>
#include <shmq/store.hpp>
#include <shmq/stream.hpp>
#include <shmq/subscriber.hpp>
#include <shmq/wait_hook.hpp>
#include <shmq/worker.hpp>
