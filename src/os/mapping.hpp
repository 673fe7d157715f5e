#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "os/file.hpp"

namespace boost::interprocess {
class mapped_region;
}

namespace shmq::os {

/// A shared, writable mapping of part of a file. It may reach past the file's end, and outlive the
/// descriptor.
class Mapping {
 public:
  Mapping(const File& file, std::uint64_t offset, std::size_t size);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  [[nodiscard]] std::byte* data() const noexcept { return data_; }

 private:
  std::unique_ptr<boost::interprocess::mapped_region> region_;
  std::byte* data_ = nullptr;
};

/// Enters backed pages into this process's page table in one call. Only speed depends on it.
void populate(std::span<std::byte> pages) noexcept;

}  // namespace shmq::os
