#include "bridge/server.hpp"

#include <strings.h>
#include <sys/un.h>
#include <uriparser/Uri.h>

#include <memory>
#include <stdexcept>

#include "common/text.hpp"

namespace shmq::bridge {
namespace {

constexpr std::uint16_t usual_port = 6379;

[[noreturn]] void refuse(const std::string& why) { throw std::invalid_argument(why); }

[[noreturn]] void refuse_form() {
  refuse(
      std::string("the URL must be redis[s]://[USER@]HOST[:PORT][/DB] or unix://[USER@]/PATH, with "
                  "any password in ") +
      password_variable + " or --password-file");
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
  const auto database = path.size() <= 1 ? 0U : common::parse_whole<unsigned>(path.substr(1));
  if (!database) refuse("the URL's path must be a database number; name the stream with --key");
  return {{host, *port}, *database};
}

}  // namespace

std::string to_string(const Address& address) {
  if (address.port == 0) return address.host;
  const bool is_ipv6 = address.host.find(':') != std::string::npos;
  return (is_ipv6 ? '[' + address.host + ']' : address.host) + ':' + std::to_string(address.port);
}

std::optional<std::uint16_t> parse_port(std::string_view text) {
  const auto port = common::parse_whole<std::uint16_t>(text);
  return port == 0 ? std::nullopt : port;
}

Server parse_url(const std::string& url) {
  UriUriA uri;
  if (uriParseSingleUriA(&uri, url.c_str(), nullptr) != URI_SUCCESS) refuse_form();
  const std::unique_ptr<UriUriA, decltype(&uriFreeUriMembersA)> owner(&uri, uriFreeUriMembersA);
  const auto is = [scheme = text_of(uri.scheme)](const char* name) {
    return ::strcasecmp(scheme.c_str(), name) == 0;
  };
  const bool has_tls = is("rediss") || is("valkeys");
  if (text_of(uri.userInfo).find(':') != std::string::npos) {
    refuse(std::string("other users can read a password in the URL; put it in ") +
           password_variable + " or --password-file");
  }
  if (uri.query.first != nullptr || uri.fragment.first != nullptr) refuse_form();
  if (!is("unix") && !is("redis") && !is("valkey") && !has_tls) refuse_form();
  Server server = is("unix") ? unix_server(uri) : tcp_server(uri);
  server.user = decoded(uri.userInfo);
  if (has_tls) server.tls = Tls{server.address.host};
  return server;
}

}  // namespace shmq::bridge
