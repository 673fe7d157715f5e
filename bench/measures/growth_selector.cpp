// What a Selector's wait costs as its idle members grow in number.
#include <memory>
#include <string>
#include <vector>

#include <shmq/shmq.hpp>

#include "measures/growth.hpp"

namespace bench {
namespace {

struct ManyMembers {
  explicit ManyMembers(std::size_t count) {
    for (std::size_t number = 0; number < count; ++number) {
      selector.add(readers.emplace_back(store.stream(std::to_string(number)).reader()));
      throw_if_interrupted();
    }
  }

  void pass_one_entry() {
    first.add(shmq::Message::raw("entry"));
    const auto ready = selector.wait({});
    if (ready.size() != 1 || readers.at(ready.front()).read().size() != 1) {
      throw std::runtime_error("the selector gave a wrong answer");
    }
  }

  Scratch scratch;
  shmq::Store store = shmq::Store::open(scratch / "store");
  shmq::Stream first = store.stream("0", {.capacity = mib, .policy = shmq::Policy::drop_oldest});
  std::vector<shmq::Reader> readers;
  shmq::Selector selector;
};

Trial selector_trial(std::size_t members) {
  return timed(100, 100, [many = std::make_shared<ManyMembers>(std::max<std::size_t>(members, 1))] {
    many->pass_one_entry();
  });
}

const Growth one_ready("selector", "An add, a Selector's wait and a read", "members", 3000,
                       selector_trial);

}  // namespace
}  // namespace bench
