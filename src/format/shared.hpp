// The only way to touch a word that another process may touch at the same time.
//
// Comments of the form SYNC(label) mark the ends of one synchronisation: search for the label to
// find all partners. docs/internals/design.md lists the labels.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/tuple/elem.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

/// Asserts a shared struct's size, and the offset in each (field, offset) that follows.
#define SHMQ_ASSERT_LAYOUT(Type, size, ...)                                              \
  BOOST_PP_SEQ_FOR_EACH(SHMQ_ASSERT_OFFSET, Type, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__)) \
  static_assert(sizeof(Type) == (size))
#define SHMQ_ASSERT_OFFSET(unused, Type, pair) \
  static_assert(offsetof(Type, BOOST_PP_TUPLE_ELEM(0, pair)) == (BOOST_PP_TUPLE_ELEM(1, pair)));

#if defined(__SANITIZE_THREAD__)
#define SHMQ_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define SHMQ_THREAD_SANITIZER
#endif
#endif

namespace shmq::format {

static_assert(std::endian::native == std::endian::little && sizeof(void*) == 8,
              "the format is defined for 64-bit little-endian machines");

inline constexpr auto relaxed = std::memory_order_relaxed;
inline constexpr auto acquire = std::memory_order_acquire;
inline constexpr auto release = std::memory_order_release;
inline constexpr auto acq_rel = std::memory_order_acq_rel;
inline constexpr auto seq_cst = std::memory_order_seq_cst;

enum class Touch : std::uint8_t { read, write };

#ifdef SHMQ_SCHEDULED
/// Supplied by a test that chooses which process runs next.
void before_access(const void* address, Touch touch) noexcept;
#else
inline void before_access(const void* /*address*/, Touch /*touch*/) noexcept {}
#endif

template <class T>
class Shared {
  static_assert(std::atomic<T>::is_always_lock_free);

 public:
  [[nodiscard, gnu::always_inline]] T load(std::memory_order order) const noexcept {
    before_access(this, Touch::read);
    return value_.load(order);
  }
  [[gnu::always_inline]] void store(T value, std::memory_order order) noexcept {
    before_access(this, Touch::write);
    value_.store(value, order);
  }
  /// On failure `expected` receives the value found.
  [[gnu::always_inline]] bool compare_exchange(T& expected, T desired,
                                               std::memory_order order) noexcept {
    before_access(this, Touch::write);
    return value_.compare_exchange_strong(expected, desired, order);
  }
  /// For callers with no use for the value found.
  [[gnu::always_inline]] bool replace(T expected, T desired, std::memory_order order) noexcept {
    return compare_exchange(expected, desired, order);
  }
  [[gnu::always_inline]] T fetch_add(T amount, std::memory_order order) noexcept {
    before_access(this, Touch::write);
    return value_.fetch_add(amount, order);
  }
  [[gnu::always_inline]] T fetch_or(T bits, std::memory_order order) noexcept {
    before_access(this, Touch::write);
    return value_.fetch_or(bits, order);
  }
  /// Makes the value at least `floor`, and returns what it was. Sequentially consistent.
  T raise(T floor) noexcept {
    T seen = load(seq_cst);
    while (seen < floor && !compare_exchange(seen, floor, seq_cst)) {
    }
    return seen;
  }

  /// For the futex calls.
  [[nodiscard]] const std::atomic<T>& atomic() const noexcept { return value_; }

 private:
  std::atomic<T> value_;
};

struct Pair {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  friend bool operator==(const Pair&, const Pair&) = default;
};

/// Two words that change in one step. They are read as 8-byte halves, since a 16-byte atomic load
/// writes on most processors and so cannot serve a read-only observer.
struct alignas(16) SharedPair {
  Shared<std::uint64_t> low;
  Shared<std::uint64_t> high;

  /// A value that the pair really had, if `low` never returns to an earlier value unless `high` has
  /// changed for good. Otherwise only a successful replace() proves it. All loads are seq_cst.
  [[nodiscard, gnu::always_inline]] Pair load() const noexcept {
    for (;;) {
      Pair seen;
      seen.high = high.load(seq_cst);
      seen.low = low.load(seq_cst);
      if (high.load(seq_cst) == seen.high && low.load(seq_cst) == seen.low &&
          high.load(seq_cst) == seen.high) {
        return seen;
      }
    }
  }

  /// The halves, possibly from different moments: good as the expected value of a replace().
  [[nodiscard]] Pair load_halves() const noexcept {
    const std::uint64_t first = low.load(seq_cst);
    return {first, high.load(seq_cst)};
  }

  /// Whether each half had this value, possibly at different moments.
  [[nodiscard, gnu::always_inline]] bool equals(const Pair& expected) const noexcept {
    return low.load(seq_cst) == expected.low && high.load(seq_cst) == expected.high;
  }

  /// Compare-and-swap, and a full barrier. The builtin is always inline or lock-free, whereas
  /// std::atomic may fall back on a lock that other processes do not see.
  bool replace(Pair expected, Pair desired) noexcept {
    __extension__ using Wide [[gnu::may_alias]] = unsigned __int128;
    before_access(this, Touch::write);
    return __sync_bool_compare_and_swap(reinterpret_cast<Wide*>(this),
                                        Wide{expected.high} << 64 | expected.low,
                                        Wide{desired.high} << 64 | desired.low);
  }

  void store(Pair desired) noexcept {
    while (!replace(load_halves(), desired)) {
    }
  }

  /// replace() on `low` alone, at a quarter of the cost. On x86-64 and ARMv8 the two widths exclude
  /// each other; ThreadSanitizer imitates the wide one with a lock, so there they would not.
  bool replace_low(std::uint64_t expected, std::uint64_t desired) noexcept {
#ifdef SHMQ_THREAD_SANITIZER
    for (Pair seen = load_halves(); seen.low == expected; seen = load_halves()) {
      if (replace(seen, {desired, seen.high})) return true;
    }
    return false;
#else
    return low.replace(expected, desired, seq_cst);
#endif
  }
};
static_assert(sizeof(SharedPair) == 16);

/// `Width` bits of a word, from bit `Shift` up.
template <unsigned Shift, unsigned Width>
struct Bits {
  static constexpr std::uint64_t max = (std::uint64_t{1} << Width) - 1;

  static constexpr std::uint64_t get(std::uint64_t word) noexcept { return word >> Shift & max; }
  static constexpr std::uint32_t get32(std::uint64_t word) noexcept requires(Width <= 32) {
    return static_cast<std::uint32_t>(get(word));
  }
  static constexpr std::uint64_t put(std::uint64_t value) noexcept {
    return (value & max) << Shift;
  }
};

/// What a decoder has found wrong with shared bytes, as a clause for a message, or null.
using Fault = const char*;

inline constexpr std::uint64_t page_bytes = 4096;

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) noexcept {
  return (value + unit - 1) / unit * unit;
}

}  // namespace shmq::format

namespace shmq {
using format::acq_rel;
using format::acquire;
using format::page_bytes;
using format::relaxed;
using format::release;
using format::seq_cst;
}  // namespace shmq
