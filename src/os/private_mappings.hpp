// Copy-on-write mappings of parts of one file.
//
// Reading through a new mapping takes almost three times as long as through one whose page table is
// filled. So a mapping that nobody has written to is kept for the next user of that part of the
// file. Its pages are still the file's own, and so show whatever has been written there since.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "os/cache.hpp"
#include "os/mapping.hpp"

namespace shmq::os {

/// Threads may share it.
class PrivateMappings : public std::enable_shared_from_this<PrivateMappings>, boost::noncopyable {
 public:
  PrivateMappings() = default;
  ~PrivateMappings() { drop_idle(); }

  /// The start of `range`, in a mapping that nobody else is using. The range lies beyond the file's
  /// first page.
  std::shared_ptr<std::byte> map(ByteRange range, const std::function<File()>& open);
  void drop_idle() noexcept;

 private:
  std::unique_ptr<Mapping> take_idle(ByteRange window);
  void keep_idle(ByteRange window, std::unique_ptr<Mapping> mapping);

  Cache<std::map<ByteRange, std::unique_ptr<Mapping>>> idle_;
};

}  // namespace shmq::os
