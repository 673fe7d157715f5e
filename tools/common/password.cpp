#include "common/password.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <system_error>

#include "common/text.hpp"

namespace shmq::common {
namespace {

constexpr std::size_t max_password_bytes = 16384;

[[noreturn]] void refuse(const char* why) { throw std::invalid_argument(why); }

std::string read_file(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
  std::string text(max_password_bytes + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read the password file");
  }
  if (text.size() > max_password_bytes) refuse("the password file is larger than 16 KiB");
  if (starts_as_utf16_or_32(text))
    refuse("the password file is in UTF-16 or UTF-32; save it as UTF-8");
  drop_byte_order_mark(text);
  return text;
}

}  // namespace

std::string read_password(const std::optional<std::string>& file, const char* variable_name) {
  const char* const variable = std::getenv(variable_name);
  std::string password = file ? read_file(*file) : variable != nullptr ? variable : "";
  password.erase(password.find_last_not_of("\r\n") + 1);
  if (file && password.empty()) refuse("the password file is empty");
  if (file && password.find('\n') != std::string::npos) {
    refuse("the password file has more than one line");
  }
  return password;
}

}  // namespace shmq::common
