/* What the models share. Each statement is one sequentially consistent access, and `atomic` around
 * a test and a store is a compare-and-swap.
 *
 * A model lists its faults as `#define BREAK_<what> <number>`, each with a comment that names the
 * promise it must break. verify.sh passes the number in SHMQ_FAULT, so one verifier serves all. */

byte fault;
#define READ_FAULT c_code { now.fault = (uchar) atoi(getenv("SHMQ_FAULT")); }
#define broken(number) (fault == number)

/* A promise is a variable that is always true, so that a violation shows its name. */
#define REQUIRE(promise, condition) assert(promise && (condition))

/* Peers count from 1. At most one is killed, between any two of its steps; `clear_locals` clears
 * its variables, so that states which differ only in those count as one. */
byte dead;
chan kill = [0] of { byte };
#define MORTAL(peer, clear_locals) \
  unless { atomic { kill ? eval(peer); dead = peer; clear_locals } }

proctype killer() {
  if
  :: skip
  :: kill ! 1
  :: kill ! 2
  :: kill ! 3
  fi;
end:
  false /* Keeps Spin from removing finished processes, in every possible order. */
}
