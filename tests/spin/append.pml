/* Appending and sealing (src/writing/uncommitted_append.cpp, seal.cpp, ring.cpp), and taking back the
 * slots that dead writers have acquired (acquire.cpp). Two writers add three entries while a
 * sweeper looks for such slots. */
#include "common.pml"

#define BREAK_publish_before_writing 1     /* entries_are_whole */
#define BREAK_commit_by_plain_store 2      /* entries_are_whole */
#define BREAK_wait_for_the_sealer 3        /* survivors_finish */
#define BREAK_take_back_a_linked_slot 4    /* segments_stay */
#define BREAK_take_back_from_the_living 5  /* segments_stay */

bool entries_are_whole = true, survivors_finish = true, segments_stay = true, nothing_leaks = true;

#define SLOTS 4
#define RECORDS 2
#define SEALED 8 /* Plus the next slot. A lower link is 1 + a record's number, or 0 for empty. */

mtype = { idle, acquired, live };
typedef Slot {
  mtype state = idle;
  byte sequence, owner, first, taken;
  byte link[RECORDS + 1], body[RECORDS], position[RECORDS]
};
Slot slot[SLOTS];
byte tail;

byte order[3], added; /* What has been committed. Not part of the protocol. */

/* Links are written once, so the walk amounts to its last read. */
inline find_end(s) {
  d_step {
    end = 0;
    count = 0;
    do
    :: slot[s].link[end] > 0 && slot[s].link[end] < SEALED -> end = slot[s].link[end]; count++
    :: else -> break
    od;
    seen = slot[s].link[end]
  }
}

inline follow_seal(s, next) {
  atomic {
    if
    :: slot[next].state == acquired && slot[next].sequence == slot[s].sequence + 1 ->
       slot[next].state = live;
       slot[next].owner = 0
    :: else
    fi
  };
  atomic {
    REQUIRE(segments_stay, slot[next].state == live);
    tail = (tail == s -> next : tail)
  }
}

/* Each retry is caused by another writer's commit, so there are few. */
#define RETRY atomic { tries++; REQUIRE(survivors_finish, tries < 8) }

inline find_tail() {
  do
  :: last = tail;
     find_end(last);
     if
     :: seen == 0 -> break
     :: else ->
        RETRY;
        if
        :: broken(BREAK_wait_for_the_sealer) && dead != 0
        :: else -> follow_seal(last, seen - SEALED)
        fi
     fi
  od
}

inline acquire_idle_slot() {
  d_step {
    own = 0;
    do
    :: slot[own].state == idle -> break
    :: else -> own++
    od;
    slot[own].state = acquired;
    slot[own].owner = me;
    slot[own].taken = 1;
    slot[own].link[0] = 1;
    record = 0
  }
}

/* What a reader would see by following the links from the start at this moment. */
hidden byte at_slot, at_link, found;
inline read_all() {
  d_step {
    at_slot = 0;
    at_link = 0;
    found = 0;
    do
    :: slot[at_slot].link[at_link] == 0 -> break
    :: slot[at_slot].link[at_link] >= SEALED ->
       at_slot = slot[at_slot].link[at_link] - SEALED;
       at_link = 0
    :: else ->
       at_link = slot[at_slot].link[at_link];
       REQUIRE(segments_stay, slot[at_slot].state != idle);
       REQUIRE(entries_are_whole, slot[at_slot].body[at_link - 1] == order[found] &&
                                  slot[at_slot].position[at_link - 1] == found);
       found++
    od;
    REQUIRE(entries_are_whole, found == added)
  }
}

inline commit(s, value) {
  if
  :: slot[s].link[end] == 0 || broken(BREAK_commit_by_plain_store) ->
     slot[s].link[end] = value;
     order[added] = key;
     added++;
     won = true;
     read_all()
  :: else -> won = false
  fi
}

inline fill() { slot[own].body[record] = key }

inline commit_by_link() {
  do
  :: find_end(own);
     if
     :: seen != 0 -> won = false; break /* The record is copied forward. */
     :: else
     fi;
     slot[own].position[record] = slot[own].first + count;
     atomic { commit(own, record + 1) };
     if
     :: won -> break
     :: else -> RETRY
     fi
  od
}

inline commit_by_seal() {
  do
  :: find_tail();
     atomic {
       REQUIRE(segments_stay, slot[own].owner == me);
       slot[own].sequence = slot[last].sequence + 1
     };
     d_step {
       slot[own].first = slot[last].first + count;
       slot[own].position[0] = slot[own].first
     };
     atomic { commit(last, SEALED + own) };
     if
     :: won -> follow_seal(last, own); break
     :: else -> RETRY
     fi
  od
}

inline forget() { own = 0; record = 0; last = 0; end = 0; count = 0; seen = 0; won = false }

proctype writer(byte me, key, last_key) {
  byte own, record, last, end, count, seen, tries;
  bool won;
  {
    do
    :: key > last_key -> break
    :: else ->
       find_tail();
       atomic {
         if
         :: slot[last].taken < RECORDS -> own = last; record = slot[own].taken; slot[own].taken++
         :: else -> acquire_idle_slot()
         fi
       };
       if
       :: broken(BREAK_publish_before_writing)
       :: else -> fill()
       fi;
       if
       :: own == last -> commit_by_link()
       :: else -> commit_by_seal()
       fi;
       if
       :: broken(BREAK_publish_before_writing) -> fill()
       :: else
       fi;
       d_step {
         key = key + won;
         tries = (won -> 0 : tries + 1);
         forget()
       }
    od
  } MORTAL(me, forget(); tries = 0)
}

inline take_back(s) {
  atomic { owner = slot[s].owner; sequence = slot[s].sequence };
  if
  :: owner != 0 && (owner == dead || broken(BREAK_take_back_from_the_living)) ->
     /* As in sweep(), the word may be from before the owner's last offer; then the CAS fails. */
     if
     :: broken(BREAK_take_back_a_linked_slot)
     :: else -> find_tail()
     fi;
     atomic {
       if
       :: slot[s].state == acquired && slot[s].owner == owner && slot[s].sequence == sequence ->
          slot[s].state = idle;
          slot[s].owner = 0;
          slot[s].sequence = 0;
          slot[s].body[0] = 0;
          read_all()
       :: else
       fi
     }
  :: else
  fi
}

proctype sweeper() {
  byte last, end, count, seen, tries, owner, sequence;
  take_back(1)
}

init {
  byte last, end, count, seen, tries, owner, sequence, index;
  atomic {
    READ_FAULT;
    slot[0].state = live;
    slot[0].sequence = 1;
    slot[0].taken = RECORDS - 1;
    run writer(1, 1, 2);
    run writer(2, 3, 3);
    run sweeper();
    run killer()
  };
  timeout;
  for (index : 0 .. SLOTS - 1) {
    take_back(index);
    REQUIRE(nothing_leaks, slot[index].state != acquired)
  };
  read_all();
  REQUIRE(survivors_finish, dead != 0 || added == 3)
}
