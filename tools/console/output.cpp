#include "console/output.hpp"

#include <cerrno>
#include <system_error>

#include "common/text.hpp"

namespace shmq::console {

void print(std::FILE* file, std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), file) != text.size() || std::fflush(file) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void print(std::FILE* file, const commands::Reply& reply, Format format) {
  print(file, format == Format::json ? format_json(reply) : format_text(reply));
}

void notify(std::string_view subcommand, const std::string& line, Format format) {
  const std::string text = format == Format::json ? format_json(commands::Bulk(line))
                                                  : std::string("shmq ").append(subcommand) + ": " +
                                                        common::printable(line) + '\n';
  std::fputs(text.c_str(), stderr);
}

}  // namespace shmq::console
