#include "os/failure.hpp"

#include <cerrno>
#include <iomanip>
#include <sstream>

namespace shmq {
namespace {

class Category final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "shmq"; }

  [[nodiscard]] std::string message(int code) const override {
    // clang-format off
    switch (static_cast<Errc>(code)) {
      case Errc::full: return "the stream is full";
      case Errc::too_large: return "too large";
      case Errc::id_too_small: return "the ID is not above the stream's last ID";
      case Errc::ids_exhausted: return "the stream has used the last possible ID";
      case Errc::stream_deleted: return "the stream was deleted";
      case Errc::no_such_group: return "no such group";
      case Errc::group_exists: return "the group exists already";
      case Errc::no_such_field: return "no such field";
      case Errc::invalid_argument: return "invalid argument";
      case Errc::limit_reached: return "a limit was reached";
      case Errc::pinned: return "live batches and reservations hold all spare memory";
      case Errc::no_space: return "the file system is full";
      case Errc::permission_denied: return "permission denied";
      case Errc::untrusted: return "the store is not trusted";
      case Errc::foreign_file: return "not a file of this store";
      case Errc::version_mismatch: return "another format version";
      case Errc::corrupt: return "the file is corrupt";
      case Errc::removed: return "the store's files were removed";
      case Errc::wrong_type: return "the key holds another type of value";
      case Errc::not_an_integer: return "the value is not an integer";
      case Errc::overflow: return "the increment would overflow";
      case Errc::in_use: return "the store is in use";
      case Errc::name_in_use: return "a running worker has that name";
      case Errc::sync_failed: return "a sync to the disk has failed";
      case Errc::unsupported: return "the file system cannot hold a store";
      case Errc::conflict: return "another entry came first";
      case Errc::not_a_float: return "the value is not a floating-point number";
    }
    // clang-format on
    return "unknown error";
  }
};

// Made at compile time, so that its first use takes no lock.
constinit const Category the_category;

}  // namespace

const std::error_category& error_category() noexcept { return the_category; }

namespace os {

void fail(Errc code, const std::string& message) { throw Error(code, message); }

void fail(std::errc code, const std::string& message) {
  throw Error(std::make_error_code(code), message);
}

void fail_too_long(std::string_view subject, std::size_t size, std::size_t limit) {
  fail(Errc::too_large, std::string(subject) + " may have " + std::to_string(limit) +
                            " bytes, not " + std::to_string(size) + "; shorten it");
}

void fail_unsupported(const std::string& cause) {
  fail(Errc::unsupported, cause + "; put the store on tmpfs, ext4, XFS or Btrfs");
}

void fail_system(int error, std::string_view action, std::string_view path) {
  const std::error_code code(error, std::generic_category());
  const std::string cause =
      "cannot " + std::string(action) + " " + quote(path) + ": " + code.message();
  switch (error) {
    case ENOSPC:
    case EDQUOT:
      fail(Errc::no_space, cause +
                               "; trim or delete streams, lower their capacity, or enlarge the "
                               "file system (for Docker, --shm-size)");
    case EACCES:
    case EPERM:
    case EROFS:
      fail(Errc::permission_denied, cause + "; choose a place that this user may write to");
    case EMFILE:
      throw Error(code, cause + "; raise the limit with ulimit -n");
    case ENOMEM:
      throw Error(code, cause + "; close other streams, or raise ulimit -v or vm.max_map_count");
    default:
      throw Error(code, cause);
  }
}

bool is_callers_fault(const std::exception& error) noexcept {
  const auto* const ours = dynamic_cast<const Error*>(&error);
  return ours == nullptr || ours->code().category() != error_category() ||
         ours->code() == Errc::permission_denied;
}

std::string quote(std::string_view bytes) {
  std::ostringstream out;
  out << '"' << std::hex << std::setfill('0');
  for (const char byte : bytes) {
    const unsigned value = static_cast<unsigned char>(byte);
    if (value < ' ' || value > '~' || byte == '"' || byte == '\\') {
      out << "\\x" << std::setw(2) << value;
    } else {
      out << byte;
    }
  }
  out << '"';
  return out.str();
}

}  // namespace os
}  // namespace shmq
