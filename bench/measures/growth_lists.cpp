// What a list's calls cost as its history grows and its length stays the same.
#include <memory>
#include <string>

#include <shmq/shmq.hpp>

#include "measures/growth.hpp"

namespace bench {
namespace {

using shmq::Side;

/// A worker's list, in which a hundred stuck jobs lie evenly among all that were ever pushed. The
/// others were removed as soon as they came.
struct ScatteredList {
  static constexpr std::size_t length = 100;

  ScatteredList(std::size_t history, Side pushed_on) : side(pushed_on) {
    for (std::size_t number = 0; number < history; ++number) {
      if (number % (history / length) == 0) {
        list.push(side, "stuck " + std::to_string(number));
        throw_if_interrupted();
      } else {
        list.push(side, "job");
        require(list.pop(side) == "job");
      }
    }
  }

  static void require(bool is_right) {
    if (!is_right) throw std::runtime_error("the list gave a wrong answer");
  }

  Scratch scratch;
  shmq::List list = shmq::Store::open(scratch / "store").list("jobs");
  Side side;
};

/// Times one of the calls below, in a list whose elements were pushed on `side`.
template <void (*call)(ScatteredList&), Side side = Side::right>
Trial list_trial(std::size_t history) {
  // Some of the calls add to the history, so a round has few of them.
  return timed(10, 10, [jobs = std::make_shared<ScatteredList>(history, side)] { call(*jobs); });
}

template <Side from>
void remove_newest(ScatteredList& jobs) {
  jobs.list.push(jobs.side, "job");
  ScatteredList::require(jobs.list.remove("job", 1, from) == 1);
}

void remove_absent(ScatteredList& jobs) { ScatteredList::require(jobs.list.remove("none") == 0); }

void read_all(ScatteredList& jobs) {
  ScatteredList::require(jobs.list.range().size() == ScatteredList::length);
}

void read_middle(ScatteredList& jobs) {
  ScatteredList::require(jobs.list.at(ScatteredList::length / 2 - 1).has_value());
}

void trim_newest(ScatteredList& jobs) {
  jobs.list.push(Side::right, "job");
  ScatteredList::require(jobs.list.trim(0, ScatteredList::length - 1) == 1);
}

void pop_newest(ScatteredList& jobs) {
  jobs.list.push(jobs.side, "job");
  ScatteredList::require(jobs.list.pop(jobs.side) == "job");
}

constexpr const char* pushes = "earlier pushes";
constexpr std::size_t most_pushes = 1'000'000;

const Growth lrem("lrem", "RPUSH and LREM from the left, in a list of 100", pushes, most_pushes,
                  list_trial<remove_newest<Side::left>>);
const Growth lrem_near("lrem_near", "RPUSH and LREM from the right, in a list of 100", pushes,
                       most_pushes, list_trial<remove_newest<Side::right>>);
const Growth lrem_absent("lrem_absent", "LREM with no match, in a list of 100 pushed on the left",
                         pushes, most_pushes, list_trial<remove_absent, Side::left>);
const Growth lrange("lrange", "LRANGE of a list of 100", pushes, most_pushes, list_trial<read_all>);
const Growth lindex("lindex", "LINDEX in the middle of a list of 100", pushes, most_pushes,
                    list_trial<read_middle>);
const Growth ltrim("ltrim", "RPUSH and LTRIM of a list of 100", pushes, most_pushes,
                   list_trial<trim_newest>);
const Growth rpop("rpop", "RPUSH and RPOP on a list of 100", pushes, most_pushes,
                  list_trial<pop_newest>);

}  // namespace
}  // namespace bench
