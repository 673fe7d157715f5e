// shmq: streams and consumer groups in shared memory, with no server. Start at Store::open.
//
// Holds for every call unless its own comment says otherwise:
//  - It never waits for another process, living, paused or dead.
//  - It throws shmq::Error when it fails (see error.hpp), and has then changed nothing.
//  - In a store on a disk, a write waits for its sync as the SyncPolicy says, and the first to open
//    the store or a key after a reboot recovers it while others wait.
//  - Handles keep what they need alive, so a Consumer may outlive the Store it came from.
//  - After fork() the child may go on using Store, Stream, Group, Reader, Consumer and List
//    handles: it is attached afresh on first use. A Batch, Reservation or Subscriber stays the
//    parent's; the child may only destroy its copy.
#pragma once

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
#include <shmq/selector.hpp>
#include <shmq/store.hpp>
#include <shmq/stream.hpp>
#include <shmq/subscriber.hpp>
#include <shmq/worker.hpp>
