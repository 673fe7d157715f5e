#include "bridge/server.hpp"

#include <strings.h>
#include <sys/un.h>
#include <uriparser/Uri.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <system_error>

namespace shmq::bridge {
namespace {

constexpr std::uint16_t usual_port = 6379;
constexpr std::size_t max_password_bytes = 16384;

[[noreturn]] void refuse(const std::string& why) { throw std::invalid_argument(why); }

[[noreturn]] void refuse_form() {
  refuse(std::string("the URL must be redis://[USER@]HOST[:PORT][/DB] or unix://[USER@]/PATH, with "
                     "any password in ") +
         password_variable + " or --password-file");
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return number;
}

std::string text_of(const UriTextRangeA& range) { return {range.first, range.afterLast}; }

std::string decoded(const UriTextRangeA& range) {
  std::string text = text_of(range);
  text.resize(static_cast<std::size_t>(uriUnescapeInPlaceA(text.data()) - text.data()));
  if (text.find('\0') != std::string::npos) refuse_form();
  return text;
}

std::string path_of(const UriUriA& uri) {
  std::string path;
  for (const UriPathSegmentA* part = uri.pathHead; part != nullptr; part = part->next) {
    path += '/' + decoded(part->text);
  }
  return path;
}

Server unix_server(const UriUriA& uri) {
  const std::string path = path_of(uri);
  const bool has_root = uri.hostText.first != nullptr || uri.absolutePath != URI_FALSE;
  if (!has_root || path.empty() || !(text_of(uri.hostText) + text_of(uri.portText)).empty()) {
    refuse_form();
  }
  if (path.size() >= sizeof(sockaddr_un::sun_path)) refuse("the socket's path is too long");
  return {{path}};
}

Server tcp_server(const UriUriA& uri) {
  const std::string host = decoded(uri.hostText);
  if (host.empty()) refuse_form();
  const auto port = uri.portText.first == nullptr ? usual_port : parse_port(text_of(uri.portText));
  if (!port) refuse("the URL's port must be from 1 to 65535");
  const std::string path = path_of(uri);
  const auto database = path.size() <= 1 ? 0U : parse_number<unsigned>(path.substr(1));
  if (!database) refuse("the URL's path must be a database number; name the stream with --key");
  return {{host, *port}, *database};
}

std::string read_file(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
  std::string text(max_password_bytes + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read the password file");
  }
  if (text.size() > max_password_bytes) refuse("the password file is larger than 16 KiB");
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    refuse("the password file is in UTF-16; save it as UTF-8");
  }
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  return text;
}

}  // namespace

std::string to_string(const Address& address) {
  if (address.port == 0) return address.host;
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return (is_ipv6 ? '[' + address.host + ']' : address.host) + ':' + std::to_string(address.port);
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
  const auto port = parse_number<std::uint16_t>(text);
  return port == 0 ? std::nullopt : port;
}

Server parse_url(const std::string& url) {
  UriUriA uri;
  if (uriParseSingleUriA(&uri, url.c_str(), nullptr) != URI_SUCCESS) refuse_form();
  const std::unique_ptr<UriUriA, decltype(&uriFreeUriMembersA)> owner(&uri, uriFreeUriMembersA);
  const auto is = [scheme = text_of(uri.scheme)](const char* name) {
    return ::strcasecmp(scheme.c_str(), name) == 0;
  };
  if (is("rediss") || is("valkeys")) {
    refuse("the bridge has no TLS; reach the server through a tunnel, such as stunnel or ssh -L");
  }
  if (text_of(uri.userInfo).find(':') != std::string::npos) {
    refuse(std::string("other users can read a password in the URL; put it in ") +
           password_variable + " or --password-file");
  }
  if (uri.query.first != nullptr || uri.fragment.first != nullptr) refuse_form();
  if (!is("unix") && !is("redis") && !is("valkey")) refuse_form();
  Server server = is("unix") ? unix_server(uri) : tcp_server(uri);
  server.user = decoded(uri.userInfo);
  return server;
}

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

}  // namespace shmq::bridge
