/* Sleeping and waking (src/peers/wait.cpp, sleeper.cpp, src/log/wait_list.cpp). Two consumers of
 * one group each wait for one of a writer's two entries, or one waits on two writers. There is no
 * tick: without a death nobody may need it, and after one the next add must still wake a sleeper.
 */
#include "common.pml"

#define BREAK_sleep_without_a_last_look 1  /* no_wake_up_is_lost */
#define BREAK_do_not_pass_the_wake_on 2    /* no_wake_up_is_lost */
#define BREAK_clear_the_bit_blindly 3      /* no_wake_up_is_lost */
#define BREAK_ring_without_the_word 4      /* no_wake_up_is_lost */
#define BREAK_remove_before_ringing 5      /* the_dead_hide_nobody */

bool no_wake_up_is_lost = true, the_dead_hide_nobody = true;

byte work;
byte version;
bool someone_waits;
byte waiter[2];   /* A ticket, or zero. */
byte doorbell[2]; /* 2 * ticket + rung. */
bool in_kernel[2];

inline remove_waiter() { atomic { waiter[whom] = (waiter[whom] == quoted -> 0 : waiter[whom]) } }

inline ring_and_remove() {
  if
  :: broken(BREAK_remove_before_ringing) -> remove_waiter()
  :: else
  fi;
  atomic {
    woke = doorbell[whom] == 2 * quoted;
    doorbell[whom] = doorbell[whom] + (woke && !broken(BREAK_ring_without_the_word));
    calls = doorbell[whom] / 2 == quoted
  };
  d_step {
    woke = woke && in_kernel[whom];
    in_kernel[whom] = in_kernel[whom] && !calls;
    calls = false
  };
  remove_waiter()
}

inline forget() { seen = 0; whom = 0; quoted = 0; tries = 0; woke = false; calls = false }

/* A scan of the list is one step. The sleepers are tried in either order, which covers "longest
 * first". */
inline wake_one() {
  seen = version;
  do
  :: atomic {
       if
       :: !woke && tries < 2 && waiter[0] != 0 -> whom = 0
       :: !woke && tries < 2 && waiter[1] != 0 -> whom = 1
       :: else -> whom = 0; quoted = 0; tries = 0; woke = false; break
       fi;
       tries++;
       quoted = waiter[whom]
     };
     ring_and_remove()
  od;
  atomic { calls = waiter[0] == 0 && waiter[1] == 0; seen = seen * calls };
  d_step {
    if
    :: calls && (version == seen || broken(BREAK_clear_the_bit_blindly)) -> someone_waits = false
    :: else
    fi;
    forget()
  }
}

inline add(count) {
  work = work + count;
  if
  :: someone_waits -> wake_one()
  :: else
  fi
}

#define ATTEMPT atomic { if :: work > 0 -> work--; break :: else fi }

proctype consumer(byte me) {
  byte ticket, seen, whom, quoted, tries;
  bool woke, calls;
  {
    do
    :: atomic { ticket++; doorbell[me] = 2 * ticket; waiter[me] = ticket };
       atomic { version++; someone_waits = true };
       if
       :: broken(BREAK_sleep_without_a_last_look)
       :: else -> ATTEMPT
       fi;
       in_kernel[me] = doorbell[me] == 2 * ticket;
end:   !in_kernel[me];
       ATTEMPT
    od;
    atomic { doorbell[me] = doorbell[me] * (doorbell[me] % 2); ticket = 0 };
    if
    :: someone_waits && !broken(BREAK_do_not_pass_the_wake_on) ->
       if
       :: work > 0 -> wake_one()
       :: else
       fi
    :: else
    fi
  } MORTAL(me + 1, forget(); in_kernel[me] = false)
}

proctype writer(byte me, adds, count) {
  byte seen, whom, quoted, tries;
  bool woke, calls;
  {
    do
    :: atomic { adds > 0 -> adds-- }; add(count)
    :: else -> break
    od
  } MORTAL(me, forget())
}

init {
  byte seen, whom, quoted, tries, before;
  bool woke, calls;
  atomic {
    READ_FAULT;
    run consumer(0);
    if
    :: run consumer(1); run writer(3, 2, 1)
    :: run consumer(1); run writer(3, 1, 2)
    :: run writer(2, 1, 1); run writer(3, 1, 1)
    fi;
    run killer()
  };
  timeout;
  if
  :: in_kernel[0] || in_kernel[1] ->
     REQUIRE(no_wake_up_is_lost, dead != 0);
     before = work;
     add(1);
     timeout;
     REQUIRE(the_dead_hide_nobody, work <= before)
  :: else
  fi
}
