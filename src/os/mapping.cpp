#include "os/mapping.hpp"

#include <sys/mman.h>

#include <boost/interprocess/mapped_region.hpp>

#include "os/failure.hpp"

namespace shmq::os {
namespace {

namespace ipc = boost::interprocess;

// Lets mapped_region use our descriptor; ipc::file_mapping would reopen the path without O_CLOEXEC.
struct Mappable {
  int descriptor;

  [[nodiscard]] ipc::mapping_handle_t get_mapping_handle() const noexcept {
    return {descriptor, false};
  }
};

}  // namespace

Mapping::Mapping(const File& file, std::uint64_t offset, std::size_t size) {
  try {
    region_ = std::make_unique<ipc::mapped_region>(Mappable{file.descriptor()}, ipc::read_write,
                                                   static_cast<ipc::offset_t>(offset), size);
  } catch (const ipc::interprocess_exception& error) {
    fail_system(error.get_native_error(), "map", file.path());
  }
  data_ = static_cast<std::byte*>(region_->get_address());
  // A core dump would read every hole, and so give it a page.
  ::madvise(data_, size, MADV_DONTDUMP);
}

Mapping::~Mapping() = default;

void populate(std::span<std::byte> pages) noexcept {
  ::madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE);
}

}  // namespace shmq::os
