// A user's program, which must build and run after each way of installing.
#include <iostream>
#include <string_view>

#include <shmq/shmq.hpp>

using namespace std::chrono_literals;

namespace {

void charge(std::string_view user) { std::cout << "charged " << user << '\n'; }

}  // namespace

int main() {
  // clang-format off
  auto store  = shmq::Store::open("shop");                  // created if absent
  auto orders = store.stream("orders");                     // also created if absent
  shmq::Id id = orders.add({{"user", "42"}, {"item", "7"}});

  // In another process:
  auto me = orders.group("billing").consumer("worker-1");   // a new group starts at the oldest entry
  for (const auto& entry : me.read({.count = 64, .block = 1s})) {
    charge(entry["user"]);                                  // a view into shared memory
    me.ack(entry.id());
  }
  // clang-format on

  return orders.info().last_id == id ? 0 : 1;
}
