/* Retiring and reusing one consumed segment (src/log/recycler.cpp, acquire.cpp), against a
 * reader's pin (pin.hpp) and the version bump of a new group (src/group/view.cpp). Three peers at a
 * time. */
#include "common.pml"

#define BREAK_skip_the_pin_check 1           /* batches_stay_intact */
#define BREAK_check_before_pinning 2         /* batches_stay_intact */
#define BREAK_take_the_living_for_dead 3     /* batches_stay_intact */
#define BREAK_skip_the_bump 4                /* groups_lose_nothing */
#define BREAK_read_the_version_last 5        /* groups_lose_nothing */
#define BREAK_use_a_cursor_before_its_bump 6 /* groups_lose_nothing */
#define BREAK_keep_the_pins_of_the_dead 7    /* nothing_leaks */

bool batches_stay_intact = true, groups_lose_nothing = true, nothing_leaks = true;

#define PEERS 3

mtype = { live, idle, acquired };
mtype state = live;
byte version;
bool overwritten;
bool hazard[PEERS + 1]; /* Whether this peer pins the segment. */

bool group_exists, bumped;
bool cursor_is_past; /* Else the new group has all of the segment still to read. */

inline retire() {
  hazard[me] = true;
  if
  :: broken(BREAK_read_the_version_last) -> wanted = group_exists && !cursor_is_past; seen = version
  :: else -> seen = version; wanted = group_exists; wanted = wanted && !cursor_is_past
  fi;
  hazard[me] = false;
  atomic {
    state = (!wanted && state == live && version == seen -> idle : state);
    seen = 0;
    wanted = false
  }
}

inline reuse() {
  if
  :: state == idle ->
     peer = (broken(BREAK_skip_the_pin_check) -> PEERS + 1 : 1);
     do
     :: peer > PEERS ->
        atomic { if :: state == idle -> state = acquired :: else -> break fi };
        overwritten = true;
        break
     :: atomic { peer <= PEERS && !hazard[peer] -> peer++ }
     :: peer <= PEERS && hazard[peer] ->
        if
        :: (peer == dead && !broken(BREAK_keep_the_pins_of_the_dead)) ||
           broken(BREAK_take_the_living_for_dead) ->
           atomic { hazard[peer] = false; peer++ }
        :: else -> break
        fi
     od;
     peer = 0
  :: else
  fi
}

proctype writer(byte me) {
  byte seen, peer;
  bool wanted;
  { retire(); reuse() } MORTAL(me, skip)
}

proctype reader(byte me) {
  bool found;
  {
    if
    :: broken(BREAK_check_before_pinning) -> found = state == live; hazard[me] = true
    :: else -> hazard[me] = true; found = state == live
    fi;
    REQUIRE(batches_stay_intact, !found || !overwritten);
    hazard[me] = false
  } MORTAL(me, skip)
}

/* View::cursor(), and then a use of the cursor. */
inline use_cursor(helps) {
  if
  :: !bumped && helps ->
     seen = version;
     atomic {
       version = version + (version == seen && state == live && !broken(BREAK_skip_the_bump));
       seen = 0
     };
     gone = state != live;
     if
     :: !bumped ->
        atomic { cursor_is_past = cursor_is_past || gone; gone = false };
        bumped = true
     :: else
     fi
  :: else
  fi;
  REQUIRE(groups_lose_nothing, cursor_is_past || state == live)
}

proctype creator(byte me) {
  byte seen;
  bool gone;
  {
    cursor_is_past = state != live;
    group_exists = true;
    use_cursor(true)
  } MORTAL(me, skip)
}

proctype consumer(byte me) {
  byte seen;
  bool gone;
  {
    if
    :: group_exists -> use_cursor(!broken(BREAK_use_a_cursor_before_its_bump))
    :: else
    fi
  } MORTAL(me, skip)
}

init {
  byte peer;
  atomic {
    READ_FAULT;
    run writer(1);
    if
    :: run writer(2); run reader(3)
    :: run writer(2); run creator(3)
    :: run creator(2); run reader(3)
    :: run creator(2); run consumer(3)
    fi;
    run killer()
  };
  timeout;
  reuse();
  REQUIRE(nothing_leaks, state != idle)
}
