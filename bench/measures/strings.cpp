// Calls on strings that exist, beside an add.
#include <random>
#include <string>

#include "measures/trials.hpp"
#include "peers/shmq.hpp"

namespace bench {
namespace {

constexpr std::size_t calls_per_burst = 1000;

/// Draws names of ten bytes, with no table of them to compete for the caches.
class Names {
 public:
  explicit Names(std::size_t count) : count_(count) {}

  std::string_view at(std::size_t number) {
    for (std::size_t digit = 0; digit < 6; ++digit)
      name_[4 + digit] = static_cast<char>('a' + (number >> (4 * digit) & 15));
    return name_;
  }
  std::string_view any() { return at(random_() * count_ >> 31); }

 private:
  std::size_t count_;
  std::minstd_rand random_;
  std::string name_ = "key:......";
};

}  // namespace

Trial warm_add_trial() {
  const auto scratch = std::make_shared<Scratch>();
  const shmq::Stream stream = open_stream(*scratch, {16 * mib, shmq::Policy::drop_oldest});
  stream.prefault();
  return timed(calls_per_burst, SIZE_MAX,
               [scratch, stream, payload = std::string(small_bytes, 'x')] {
                 stream.add(shmq::Message::raw(payload));
               });
}

Trial string_trial(StringCall call, std::size_t count) {
  const auto scratch = std::make_shared<Scratch>();
  const shmq::Keys keys = shmq::Store::open(*scratch / "store").keys();
  Names names(count);
  // By the last pass, both tables have all their pages.
  for (std::size_t number = 0; number < 4 * count; ++number) {
    keys.set(names.at(number % count), "10000000");
    throw_if_interrupted();
  }
  return timed(calls_per_burst, SIZE_MAX, [scratch, keys, names, call]() mutable {
    const std::string_view name = names.any();
    const bool has_worked = call == StringCall::get    ? keys.get(name).has_value()
                            : call == StringCall::view ? static_cast<bool>(keys.view(name))
                            : call == StringCall::set  ? keys.set(name, "10000000")
                                                       : keys.increment(name) > 10'000'000;
    if (!has_worked) throw std::runtime_error("a string is missing");
  });
}

}  // namespace bench
