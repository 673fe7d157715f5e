#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <shmq/export.hpp>
#include <shmq/group.hpp>
#include <shmq/list.hpp>
#include <shmq/options.hpp>
#include <shmq/reader.hpp>
#include <shmq/request.hpp>
#include <shmq/subscriber.hpp>

namespace shmq {

/// Waits on many readers, consumers, subscribers and lists of one store at once. One thread at a
/// time, and no other thread may use a member during a call here. Only wait() blocks. A wait
/// costs by the members that have had work lately, and about once a second it looks at them all.
class SHMQ_API Selector {
 public:
  Selector();
  Selector(Selector&& other) noexcept;
  Selector& operator=(Selector&& other) noexcept;
  Selector(const Selector&) = delete;
  Selector& operator=(const Selector&) = delete;
  ~Selector();

  /// Returns the member's number, counting from 0. The handle may be moved afterwards. Throws
  /// Errc::invalid_argument if it belongs to another store than the earlier members.
  std::size_t add(Reader& reader);
  std::size_t add(Consumer& consumer);
  /// Once it is destroyed it is never ready again.
  std::size_t add(Subscriber& subscriber);
  std::size_t add(Requester& requester);
  /// Ready while it has elements, and after its deletion until it is next used. Also throws
  /// Errc::wrong_type.
  std::size_t add(List& list);
  /// A later add() may return the same number. Throws Errc::invalid_argument if there is none.
  void remove(std::size_t member);

  /// Blocks up to `options.block` until a member has something to read, and returns the numbers of
  /// all that do, valid until the next call. A consumer's read can still come back empty, when
  /// another consumer was quicker. A member whose stream or group is gone counts as ready, and its
  /// read throws. Throws Errc::invalid_argument if there has never been a member.
  std::span<const std::size_t> wait(const WaitOptions& options);

  /// For epoll, poll or Boost.Asio: a descriptor that is readable whenever a member has something
  /// to read. When it is, call `wait({})` and read the members that it returns, which may be none:
  /// it is also readable at first, and about once a second. Never read or close it; a forked child
  /// asks for its own. Throws Errc::invalid_argument if there are no members yet.
  [[nodiscard]] int descriptor();

 private:
  struct SHMQ_INTERNAL State;
  std::unique_ptr<State> state_;
};

}  // namespace shmq
