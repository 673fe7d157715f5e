#include "cli/output.hpp"

#include <cerrno>
#include <system_error>

namespace shmq::cli {

void print(std::FILE* file, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file) != text.size() || std::fflush(file) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void print(std::FILE* file, const commands::Reply& reply, Format format) {
  print(file, format == Format::json ? format_json(reply) : format_text(reply));
}

}  // namespace shmq::cli
