/* Delivery by a CAS of the cursor, acknowledging, claiming, and deleting a consumer
 * (src/group/delivery.cpp, last_delivery.hpp, ledger.hpp, membership.cpp), within one epoch. Two
 * consumers share three entries; the second also claims, and the first is deleted. Nothing here
 * asks who is alive, so a process that dies is one that takes no further step, and the monitor sees
 * every such state. */
#include "common.pml"

#define BREAK_forget_the_last_delivery 1  /* entries_have_one_state */
#define BREAK_record_by_plain_store 2     /* entries_have_one_state */
#define BREAK_deliver_by_plain_store 3    /* entries_go_out_once */
#define BREAK_delete_without_the_cursor 4 /* the_deleted_get_nothing */

bool entries_have_one_state = true, entries_go_out_once = true, the_deleted_get_nothing = true;

#define ENTRIES 3
/* A delivery state is BLANK, ACKNOWLEDGED, or the consumer (1 or 2) with which it is pending. */
#define BLANK 0
#define ACKNOWLEDGED 3

typedef Cursor { byte next, last_count, owner };
Cursor cursor;
byte table[ENTRIES];
bool leaving, deleted; /* Consumer 1. */

byte truth[ENTRIES]; /* What the commits so far amount to. Not part of the protocol. */

#define covers(c, e) (e < c.next && c.next - e <= c.last_count)
#define state_of(c, raw, e) (raw == BLANK && covers(c, e) -> c.owner : raw)

inline read_cursor() {
  d_step { seen.next = cursor.next; seen.last_count = cursor.last_count; seen.owner = cursor.owner }
}

#define cursor_is_unchanged \
  (cursor.next == seen.next && cursor.last_count == seen.last_count && cursor.owner == seen.owner)

inline forget() {
  d_step { seen.next = 0; seen.last_count = 0; seen.owner = 0; entry = 0; raw = 0 }
}

inline record_last_delivery() {
  entry = (broken(BREAK_forget_the_last_delivery) -> seen.next : seen.next - seen.last_count);
  do
  :: entry == seen.next -> break
  :: else ->
     raw = table[entry];
     d_step {
       if
       :: raw == BLANK && (table[entry] == BLANK || broken(BREAK_record_by_plain_store)) ->
          table[entry] = seen.owner
       :: else
       fi;
       entry++
     }
  od
}

inline deliver(most) {
  do
  :: read_cursor();
     if
     :: seen.next == ENTRIES || (me == 1 && leaving) -> break
     :: else
     fi;
     record_last_delivery();
     atomic {
       if
       :: cursor_is_unchanged || (broken(BREAK_deliver_by_plain_store) && me == 2) ->
          cursor.last_count = (seen.next + most > ENTRIES -> ENTRIES - seen.next : most);
          cursor.next = seen.next + cursor.last_count;
          cursor.owner = me;
          REQUIRE(the_deleted_get_nothing, me != 1 || !deleted);
          for (entry : seen.next .. cursor.next - 1) {
            REQUIRE(entries_go_out_once, truth[entry] == BLANK);
            truth[entry] = me
          };
          break
       :: else
       fi
     }
  od;
  forget()
}

/* An ack or a claim of any entry. An entry whose owner is deleted is acknowledged instead. */
inline swap_state(desired) {
  atomic { select(entry : 0 .. ENTRIES - 1); read_cursor() };
  do
  :: raw = table[entry];
     if
     :: state_of(seen, raw, entry) == BLANK || raw == ACKNOWLEDGED -> break
     :: else -> value = (state_of(seen, raw, entry) == 1 && deleted -> ACKNOWLEDGED : desired)
     fi;
     atomic {
       if
       :: table[entry] == raw ->
          REQUIRE(entries_have_one_state, truth[entry] == state_of(seen, raw, entry));
          table[entry] = value;
          truth[entry] = value;
          value = 0;
          break
       :: else
       fi
     }
  od;
  forget()
}

proctype consumer(byte me) {
  Cursor seen;
  byte entry, raw, value;
  if
  :: me == 1 -> deliver(2); swap_state(ACKNOWLEDGED); deliver(1)
  :: else -> swap_state(me); deliver(1); swap_state(ACKNOWLEDGED)
  fi
}

proctype deleter() {
  Cursor seen;
  byte entry, raw;
  leaving = true;
  do
  :: broken(BREAK_delete_without_the_cursor) -> break
  :: else ->
     read_cursor();
     record_last_delivery();
     atomic {
       if
       :: cursor_is_unchanged ->
          cursor.owner = (seen.last_count == 0 -> seen.owner + 1 : 0);
          cursor.last_count = 0;
          break
       :: else
       fi
     }
  od;
  atomic { deleted = true; forget() }
}

#define is_true(e) \
  (state_of(cursor, table[e], e) == truth[e] && (truth[e] == BLANK) == (e >= cursor.next))

proctype monitor() {
end:
  atomic { !(is_true(0) && is_true(1) && is_true(2)) -> REQUIRE(entries_have_one_state, false) }
}

init {
  atomic { READ_FAULT; run monitor(); run consumer(1); run consumer(2); run deleter() }
}
