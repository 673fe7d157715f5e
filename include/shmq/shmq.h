/* shmq for C99, and for other languages' foreign-function interfaces. Start at shmq_store_open().
 * Each call does what the C++ call of the same name does, and has its guarantees.
 *
 *  - Errors. A call that can fail returns a shmq_status, and writes its results only on success.
 *    No C++ exception leaves it. Pointers may be NULL only where a comment allows it.
 *  - Ownership. A handle that comes through a `**` argument is yours, until you pass it to its
 *    `_free` call, which takes NULL too. Free handles in any order: each keeps what it needs. The
 *    library keeps no pointer that you pass, beyond the call.
 *  - Options. NULL stands for the defaults, and so does a zero in any member. The first member
 *    is the size of the struct, so that later versions can add to it: see SHMQ_OPTIONS.
 *  - Threads may share a store, a stream, a group and a stop. Any other handle is for one thread
 *    at a time.
 *  - Names are C strings. Durations are nanoseconds.
 */
#ifndef SHMQ_SHMQ_H
#define SHMQ_SHMQ_H

/* NOLINTBEGIN: this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Errors */

/** Zero for success, one of the codes below, or an errno value with a minus sign. */
typedef int shmq_status;

/** The values of shmq::Errc, which error.hpp explains. */
enum {
  SHMQ_OK = 0,
  SHMQ_E_FULL = 1,
  SHMQ_E_TOO_LARGE = 2,
  SHMQ_E_ID_TOO_SMALL = 3,
  SHMQ_E_IDS_EXHAUSTED = 4,
  SHMQ_E_STREAM_DELETED = 5,
  SHMQ_E_NO_SUCH_GROUP = 6,
  SHMQ_E_GROUP_EXISTS = 7,
  SHMQ_E_NO_SUCH_FIELD = 8,
  SHMQ_E_INVALID_ARGUMENT = 9,
  SHMQ_E_LIMIT_REACHED = 10,
  SHMQ_E_PINNED = 11,
  SHMQ_E_NO_SPACE = 12,
  SHMQ_E_PERMISSION_DENIED = 13,
  SHMQ_E_UNTRUSTED = 14,
  SHMQ_E_FOREIGN_FILE = 15,
  SHMQ_E_VERSION_MISMATCH = 16,
  SHMQ_E_CORRUPT = 17,
  SHMQ_E_REMOVED = 18,
  SHMQ_E_WRONG_TYPE = 19,
  SHMQ_E_NOT_AN_INTEGER = 20,
  SHMQ_E_OVERFLOW = 21,
  SHMQ_E_NAME_IN_USE = 22,
  SHMQ_E_SYNC_FAILED = 23,
  SHMQ_E_IN_USE = 24,
  SHMQ_E_UNSUPPORTED = 25,
  SHMQ_E_CONFLICT = 26,
  SHMQ_E_NOT_A_FLOAT = 27,
  SHMQ_E_STOPPED = -4 /**< -EINTR: the call's shmq_stop has ended its wait. */
};

/** The cause and remedy of this thread's last failure. Valid until its next one. Never NULL. */
const char* shmq_last_error(void);

/* Values */

/** A pointer to options: `SHMQ_OPTIONS(shmq_read_options, .count = 1, .block_ns = SHMQ_FOREVER)` */
#define SHMQ_OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define SHMQ_FOREVER INT64_MAX

typedef struct shmq_id {
  uint64_t ms;
  uint64_t seq;
} shmq_id;

/** Bytes that need not end in a zero. */
typedef struct shmq_bytes {
  const void* data;
  size_t size;
} shmq_bytes;

typedef struct shmq_field {
  shmq_bytes name;
  shmq_bytes value;
} shmq_field;

/** An entry to add: either `field_count` fields or a raw `payload`. */
typedef struct shmq_message {
  const shmq_field* fields;
  size_t field_count;
  shmq_bytes payload;
} shmq_message;

/** A C string without its final zero. */
shmq_bytes shmq_text(const char* text);

/* Ending waits */

typedef struct shmq_stop shmq_stop;

shmq_status shmq_stop_create(shmq_stop** stop);
void shmq_stop_free(shmq_stop* stop);
/** Ends every wait that has this stop in its options, now or later. */
void shmq_stop_request(shmq_stop* stop);
/** The same, but safe in a signal handler. The waits end within 50 ms. */
void shmq_stop_request_from_signal(shmq_stop* stop);

/* Batches and entries */

/** Holds what one read returned. Each read into it ends what it held, even if the read fails. */
typedef struct shmq_batch shmq_batch;
/** Belongs to its batch, as do all the bytes that it gives. Those are in shared memory. */
typedef struct shmq_entry shmq_entry;

typedef struct shmq_read_options {
  size_t size;
  size_t count;     /**< The most entries to return. By default 64. */
  int64_t block_ns; /**< How long to wait for the first. After that the batch is empty. */
  shmq_stop* stop;
  int64_t spin_ns; /**< How much of that to poll. By default 20 microseconds; -1 for none. */
} shmq_read_options;

shmq_status shmq_batch_create(shmq_batch** batch);
void shmq_batch_free(shmq_batch* batch);
/** Lets the stream reuse the entries' memory. */
void shmq_batch_clear(shmq_batch* batch);
size_t shmq_batch_size(const shmq_batch* batch);
/** How many entries or messages were gone before the read came to them. */
uint64_t shmq_batch_missed(const shmq_batch* batch);
/** NULL past the end, and for a subscriber's batch. */
const shmq_entry* shmq_batch_entry(const shmq_batch* batch, size_t index);

shmq_id shmq_entry_id(const shmq_entry* entry);
uint32_t shmq_entry_deliveries(const shmq_entry* entry);
/** The raw payload, or the field "payload". */
shmq_status shmq_entry_payload(const shmq_entry* entry, shmq_bytes* payload);
/** The first field of this name, or SHMQ_E_NO_SUCH_FIELD. */
shmq_status shmq_entry_find(const shmq_entry* entry, const char* name, shmq_bytes* value);
/** Writes the first `capacity` fields. `count` gets the number of all. */
shmq_status shmq_entry_fields(const shmq_entry* entry, shmq_field* fields, size_t capacity,
                              size_t* count);

/* Stores and streams */

typedef struct shmq_store shmq_store;
typedef struct shmq_stream shmq_stream;
/** One thread's adds to a stream, which are faster through it. */
typedef struct shmq_producer shmq_producer;
typedef struct shmq_reservation shmq_reservation;

typedef struct shmq_store_options {
  size_t size;
  uint64_t mode;     /**< For a new store's files. By default 0600. */
  const char* group; /**< The Unix group that owns them. */
} shmq_store_options;

enum { SHMQ_RECYCLE_CONSUMED = 1, SHMQ_DROP_OLDEST = 2, SHMQ_KEEP_ALL = 3 };

typedef struct shmq_stream_options {
  size_t size;
  uint64_t capacity; /**< In bytes. */
  int64_t policy;
} shmq_stream_options;

typedef struct shmq_add_options {
  size_t size;
  int64_t block_ns; /**< How long to wait for room before failing with SHMQ_E_FULL. */
  shmq_stop* stop;
  uint64_t max_length;       /**< Trims to this many entries afterwards. */
  shmq_id id;                /**< In place of the clock's. */
  const shmq_id* if_last_id; /**< Fails with SHMQ_E_CONFLICT unless this is the last ID. */
  shmq_bytes token_producer; /**< With this name, repeating the add adds nothing. */
  shmq_bytes token;          /**< Tells the message from the producer's others. */
} shmq_add_options;

typedef struct shmq_reserve_options {
  size_t size;
  const shmq_field* fields; /**< They go before the payload. */
  size_t field_count;
  size_t align; /**< A power of two up to 4096. */
  int64_t block_ns;
  shmq_stop* stop;
} shmq_reserve_options;

/** Creates it if absent. A bare name is a folder under /dev/shm. */
shmq_status shmq_store_open(const char* name, const shmq_store_options* options,
                            shmq_store** store);
void shmq_store_free(shmq_store* store);
/** For a store on a disk: waits until all that has been written is there. */
shmq_status shmq_store_sync(const shmq_store* store);

/** Creates it if absent. */
shmq_status shmq_stream_open(const shmq_store* store, const char* name,
                             const shmq_stream_options* options, shmq_stream** stream);
void shmq_stream_free(shmq_stream* stream);
shmq_status shmq_stream_length(const shmq_stream* stream, uint64_t* length);
shmq_status shmq_stream_trim(const shmq_stream* stream, uint64_t max_length);
/** Deletes the stream with its groups. The handle must still be freed. */
shmq_status shmq_stream_destroy(const shmq_stream* stream);
/** Up to `count` entries from `first` to `last`, both included. */
shmq_status shmq_stream_range(const shmq_stream* stream, shmq_id first, shmq_id last, size_t count,
                              shmq_batch* batch);

/* In the calls that add, `id` may be NULL. For a batch it gets the last entry's. */
shmq_status shmq_stream_add(const shmq_stream* stream, const shmq_message* message,
                            const shmq_add_options* options, shmq_id* id);
/** Adds all of the messages or none. */
shmq_status shmq_stream_add_batch(const shmq_stream* stream, const shmq_message* messages,
                                  size_t count, const shmq_add_options* options, shmq_id* id);
/** Adds the entry after the delay, even if this process has gone by then. */
shmq_status shmq_stream_schedule(const shmq_stream* stream, const shmq_message* message,
                                 int64_t delay_ns);
/** Adds a request and waits. The batch gets the worker's reply, or after the timeout nothing. */
shmq_status shmq_stream_request(const shmq_stream* stream, const shmq_message* message,
                                int64_t timeout_ns, shmq_stop* stop_or_null, shmq_batch* batch);

shmq_status shmq_producer_open(const shmq_stream* stream, shmq_producer** producer);
void shmq_producer_free(shmq_producer* producer);
shmq_status shmq_producer_add(shmq_producer* producer, const shmq_message* message,
                              const shmq_add_options* options, shmq_id* id);

/** Room for a payload of `size` bytes, to fill in place. */
shmq_status shmq_stream_reserve(const shmq_stream* stream, size_t size,
                                const shmq_reserve_options* options,
                                shmq_reservation** reservation);
/** Adds nothing, unless it has been committed. */
void shmq_reservation_free(shmq_reservation* reservation);
/** The bytes to fill. NULL once committed. A commit that fails may move them. */
void* shmq_reservation_data(const shmq_reservation* reservation);
shmq_status shmq_reservation_shrink(shmq_reservation* reservation, size_t size);
shmq_status shmq_reservation_commit(shmq_reservation* reservation, const shmq_add_options* options,
                                    shmq_id* id);

/* Readers, groups and consumers */

typedef struct shmq_reader shmq_reader;
typedef struct shmq_group shmq_group;
typedef struct shmq_consumer shmq_consumer;

enum { SHMQ_START_AFTER = 0, SHMQ_START_NOW = 1, SHMQ_START_NEWEST = 2 };

/** Where a reader or a new group begins. By default that is the oldest entry. */
typedef struct shmq_start_options {
  size_t size;
  int64_t kind;
  shmq_id after;
} shmq_start_options;

shmq_status shmq_reader_open(const shmq_stream* stream, const shmq_start_options* start,
                             shmq_reader** reader);
void shmq_reader_free(shmq_reader* reader);
shmq_status shmq_reader_read(shmq_reader* reader, const shmq_read_options* options,
                             shmq_batch* batch);
/** `skipped` may be NULL. */
shmq_status shmq_reader_skip_to_newest(shmq_reader* reader, uint64_t* skipped);

/** Creates it if absent. */
shmq_status shmq_group_open(const shmq_stream* stream, const char* name,
                            const shmq_start_options* start, shmq_group** group);
void shmq_group_free(shmq_group* group);
/** How many entries it has yet to deliver. */
shmq_status shmq_group_lag(const shmq_group* group, uint64_t* lag);
shmq_status shmq_group_pending_count(const shmq_group* group, uint64_t* count);

shmq_status shmq_consumer_open(const shmq_group* group, const char* name, shmq_consumer** consumer);
void shmq_consumer_free(shmq_consumer* consumer);
/** New entries, which are then pending with this consumer. */
shmq_status shmq_consumer_read(shmq_consumer* consumer, const shmq_read_options* options,
                               shmq_batch* batch);
/** Up to `count` of this consumer's pending entries above `after`. */
shmq_status shmq_consumer_read_pending(shmq_consumer* consumer, shmq_id after, size_t count,
                                       shmq_batch* batch);
/** Takes over up to `count` pending entries that have been idle so long. */
shmq_status shmq_consumer_claim_idle(shmq_consumer* consumer, int64_t min_idle_ns, size_t count,
                                     shmq_batch* batch);
/* `count` may be NULL. It gets how many of the entries were pending. */
shmq_status shmq_consumer_ack(shmq_consumer* consumer, shmq_id id, size_t* count);
shmq_status shmq_consumer_ack_batch(shmq_consumer* consumer, const shmq_batch* batch,
                                    size_t* count);

/* Workers */

/** A handler's control over its entry. Both are valid until the handler returns. */
typedef struct shmq_job shmq_job;
/** Returns NULL for success. Otherwise it returns the text of its failure, which is copied at
 *  once, and the entry is tried again. It must not leave by longjmp. */
typedef const char* (*shmq_handler)(void* context, const shmq_entry* entry, shmq_job* job);

/** The values of shmq::WorkerEvent::Kind, which worker.hpp explains. */
enum {
  SHMQ_EVENT_FAILED = 0,
  SHMQ_EVENT_DEAD_LETTERED = 1,
  SHMQ_EVENT_STUCK = 2,
  SHMQ_EVENT_MOVED = 3,
  SHMQ_EVENT_GONE = 4,
  SHMQ_EVENT_MISSED = 5,
  SHMQ_EVENT_DROPPED = 6,
  SHMQ_EVENT_POSTPONED = 7,
  SHMQ_EVENT_EXPIRED = 8
};

/** Valid during the callback. Later versions may add to its end. */
typedef struct shmq_event {
  int kind;
  uint32_t deliveries;
  shmq_id id;
  shmq_bytes error;
  uint64_t count;
} shmq_event;

/** worker.hpp explains these, and has their defaults. */
typedef struct shmq_worker_options {
  size_t size;
  shmq_stop* stop;
  const char* name;
  uint64_t max_deliveries;
  int64_t retry_delay_ns; /**< -1 for none. */
  int64_t max_retry_delay_ns;
  int64_t lease_ns;
  const char* dead_letter_stream;
  const char* order_by;
  void (*on_event)(void* context, const shmq_event* event);
} shmq_worker_options;

/** Handles the groups' entries, earlier groups first, and returns SHMQ_OK once it is stopped. */
shmq_status shmq_worker_run(shmq_group* const* groups, size_t group_count, shmq_handler handler,
                            void* context, const shmq_worker_options* options);
void shmq_job_retry_after(shmq_job* job, int64_t delay_ns);
/** Makes the entry a dead letter at once. */
shmq_status shmq_job_reject(shmq_job* job, const char* reason);
/** `is_ours` gets 0 if the entry is no longer this worker's. It may be NULL. */
shmq_status shmq_job_extend_lease(shmq_job* job, int* is_ours);
/** `is_sent` gets 0 if the entry is no request or its requester has gone. It may be NULL. */
shmq_status shmq_job_reply(shmq_job* job, const shmq_message* message, int* is_sent);

/* Lists */

typedef struct shmq_list shmq_list;

enum { SHMQ_LEFT = 0, SHMQ_RIGHT = 1 };

typedef struct shmq_wait_options {
  size_t size;
  int64_t block_ns;
  shmq_stop* stop;
} shmq_wait_options;

typedef struct shmq_buffer_options {
  size_t size;
  uint64_t capacity; /**< In bytes. */
} shmq_buffer_options;

shmq_status shmq_list_open(const shmq_store* store, const char* name,
                           const shmq_buffer_options* options, shmq_list** list);
void shmq_list_free(shmq_list* list);
shmq_status shmq_list_length(shmq_list* list, uint64_t* length);
shmq_status shmq_list_push(shmq_list* list, int side, shmq_bytes element,
                           const shmq_wait_options* options);
/** Each element is an entry's payload. It takes one, unless the options have a count. */
shmq_status shmq_list_pop(shmq_list* list, int side, const shmq_read_options* options,
                          shmq_batch* batch);
/** Moves one element, which the batch gets too. Whoever dies, it is in exactly one list. */
shmq_status shmq_list_move(shmq_list* list, int from, shmq_list* target, int to,
                           const shmq_wait_options* options, shmq_batch* batch);
/** Removes the leftmost `count` equal elements. `removed` may be NULL. */
shmq_status shmq_list_remove(shmq_list* list, shmq_bytes element, size_t count, uint64_t* removed);

/* Publish and subscribe */

typedef struct shmq_subscriber shmq_subscriber;

/** Its bytes belong to the batch. */
typedef struct shmq_publication {
  shmq_bytes channel;
  shmq_bytes payload;
  shmq_bytes pattern; /**< Its `data` is NULL if the message came for the channel's name. */
} shmq_publication;

/** `receivers` may be NULL. */
shmq_status shmq_publish(const shmq_store* store, const char* channel, shmq_bytes payload,
                         size_t* receivers);
shmq_status shmq_subscriber_open(const shmq_store* store, const shmq_buffer_options* options,
                                 shmq_subscriber** subscriber);
/** Ends its subscriptions. */
void shmq_subscriber_free(shmq_subscriber* subscriber);
shmq_status shmq_subscribe(shmq_subscriber* subscriber, const char* channel);
shmq_status shmq_subscribe_pattern(shmq_subscriber* subscriber, const char* pattern);
shmq_status shmq_unsubscribe(shmq_subscriber* subscriber, const char* channel);
shmq_status shmq_unsubscribe_pattern(shmq_subscriber* subscriber, const char* pattern);
shmq_status shmq_subscriber_receive(shmq_subscriber* subscriber, const shmq_read_options* options,
                                    shmq_batch* batch);
shmq_status shmq_batch_publication(const shmq_batch* batch, size_t index,
                                   shmq_publication* publication);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
