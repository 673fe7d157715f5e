/* Delivery by an open grant on the cursor, acknowledging, claiming, and deleting a consumer
 * (src/group/delivery.cpp, ledger.hpp, membership.cpp), within one epoch. Two consumers share three
 * entries; the second also claims, and the first is deleted. Nothing here asks who is alive, so a
 * process that dies is one that takes no further step, and the monitor sees every such state. */
#include "common.pml"

#define BREAK_do_not_record_the_grant 1  /* entries_have_one_state */
#define BREAK_record_by_plain_store 2    /* entries_have_one_state */
#define BREAK_deliver_by_plain_store 3   /* entries_go_out_once */
#define BREAK_delete_without_the_cursor 4 /* the_deleted_get_nothing */

bool entries_have_one_state = true, entries_go_out_once = true, the_deleted_get_nothing = true;

#define ENTRIES 3
#define BLANK 0 /* Any other cell carries the epoch: 1 or 2 for pending with that consumer, or: */
#define SETTLED 3

typedef Cursor { byte next, granted, owner };
Cursor cursor;
byte cell[ENTRIES];
bool leaving, dismissed; /* Consumer 1. */

byte truth[ENTRIES]; /* What the commits so far amount to. Not part of the protocol. */

#define grants(c, e) (e < c.next && c.next - e <= c.granted)
#define state_of(c, raw, e) (raw == BLANK && grants(c, e) -> c.owner : raw)

inline read_cursor() {
  d_step { seen.next = cursor.next; seen.granted = cursor.granted; seen.owner = cursor.owner }
}

#define cursor_is_unchanged \
  (cursor.next == seen.next && cursor.granted == seen.granted && cursor.owner == seen.owner)

inline forget() {
  d_step { seen.next = 0; seen.granted = 0; seen.owner = 0; entry = 0; raw = 0 }
}

inline record_grant() {
  entry = (broken(BREAK_do_not_record_the_grant) -> seen.next : seen.next - seen.granted);
  do
  :: entry == seen.next -> break
  :: else ->
     raw = cell[entry];
     d_step {
       if
       :: raw == BLANK && (cell[entry] == BLANK || broken(BREAK_record_by_plain_store)) ->
          cell[entry] = seen.owner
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
     record_grant();
     atomic {
       if
       :: cursor_is_unchanged || (broken(BREAK_deliver_by_plain_store) && me == 2) ->
          cursor.granted = (seen.next + most > ENTRIES -> ENTRIES - seen.next : most);
          cursor.next = seen.next + cursor.granted;
          cursor.owner = me;
          REQUIRE(the_deleted_get_nothing, me != 1 || !dismissed);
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

/* An ack or a claim of any entry. One whose owner is dismissed is settled instead. */
inline swap_cell(desired) {
  atomic { select(entry : 0 .. ENTRIES - 1); read_cursor() };
  do
  :: raw = cell[entry];
     if
     :: state_of(seen, raw, entry) == BLANK || raw == SETTLED -> break
     :: else -> value = (state_of(seen, raw, entry) == 1 && dismissed -> SETTLED : desired)
     fi;
     atomic {
       if
       :: cell[entry] == raw ->
          REQUIRE(entries_have_one_state, truth[entry] == state_of(seen, raw, entry));
          cell[entry] = value;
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
  :: me == 1 -> deliver(2); swap_cell(SETTLED); deliver(1)
  :: else -> swap_cell(me); deliver(1); swap_cell(SETTLED)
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
     record_grant();
     atomic {
       if
       :: cursor_is_unchanged ->
          cursor.owner = (seen.granted == 0 -> seen.owner + 1 : 0);
          cursor.granted = 0;
          break
       :: else
       fi
     }
  od;
  atomic { dismissed = true; forget() }
}

#define is_true(e) \
  (state_of(cursor, cell[e], e) == truth[e] && (truth[e] == BLANK) == (e >= cursor.next))

proctype monitor() {
end:
  atomic { !(is_true(0) && is_true(1) && is_true(2)) -> REQUIRE(entries_have_one_state, false) }
}

init {
  atomic { READ_FAULT; run monitor(); run consumer(1); run consumer(2); run deleter() }
}
