#include "gateway/admission.hpp"

#include <grp.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "common/descriptor.hpp"

namespace shmq::gateway {
namespace {

void check_call(long result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
}

// Reads one end of a connection with getsockname() or getpeername(), and returns its family.
sa_family_t read_end(int connection, int (*ask)(int, sockaddr*, socklen_t*), __be16& port,
                     __be32* address) {
  sockaddr_storage end{};
  socklen_t size = sizeof(end);
  check_call(ask(connection, reinterpret_cast<sockaddr*>(&end), &size));
  if (end.ss_family == AF_INET) {
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(end);
    port = ipv4.sin_port;
    std::memcpy(address, &ipv4.sin_addr, sizeof(ipv4.sin_addr));
  } else {
    const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(end);
    port = ipv6.sin6_port;
    std::memcpy(address, &ipv6.sin6_addr, sizeof(ipv6.sin6_addr));
  }
  return end.ss_family;
}

// The user who made the socket at the other end of a loopback connection, by sock_diag(7).
uid_t owner_of_other_end(int connection) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header.nlmsg_len = sizeof(request);
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  request.body.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = request.body.id;
  std::ranges::fill(id.idiag_cookie, INET_DIAG_NOCOOKIE);
  read_end(connection, ::getsockname, id.idiag_dport, id.idiag_dst);
  request.body.sdiag_family =
      static_cast<__u8>(read_end(connection, ::getpeername, id.idiag_sport, id.idiag_src));

  const common::Descriptor kernel(
      ::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG), "no netlink socket");
  // Once connected to the kernel, the socket takes messages from nobody else.
  const sockaddr_nl address{AF_NETLINK, 0, 0, 0};
  check_call(::connect(kernel.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)));
  check_call(::send(kernel.get(), &request, sizeof(request), 0));
  struct {
    nlmsghdr header;
    inet_diag_msg socket;
  } answer{};
  check_call(::recv(kernel.get(), &answer, sizeof(answer), MSG_DONTWAIT));
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    throw std::runtime_error("the kernel does not show its socket");
  }
  // A socket that has been closed has no inode, and may be shown as root's. For one that has gone,
  // the kernel may answer with a listener on the same port.
  if (answer.socket.idiag_inode == 0 || answer.socket.id.idiag_dport != id.idiag_dport) {
    throw std::runtime_error("it has closed its socket");
  }
  // This fails if the connection has been reset, when the answer could be about a later one.
  read_end(connection, ::getpeername, id.idiag_sport, id.idiag_src);
  return answer.socket.idiag_uid;
}

// A socket does not carry its owner's groups, so they come from the user database.
bool is_in_group(uid_t user, gid_t group) {
  const passwd* const account = ::getpwuid(user);
  if (account == nullptr) return false;
  int count = NGROUPS_MAX;
  std::vector<gid_t> groups(NGROUPS_MAX);
  if (::getgrouplist(account->pw_name, account->pw_gid, groups.data(), &count) < 0) return false;
  groups.resize(static_cast<std::size_t>(count));
  return std::ranges::count(groups, group) != 0;
}

// Using a store takes both reading and writing. The gateway's own user has opened it already.
bool may_use(uid_t user, const std::filesystem::path& store) {
  if (user == 0 || user == ::geteuid()) return true;
  struct stat file {};
  check_call(::stat((store / "store").c_str(), &file));
  const auto allows = [&](mode_t bits) { return (file.st_mode & bits) == bits; };
  if (user == file.st_uid) return allows(S_IRUSR | S_IWUSR);
  const bool allows_group = allows(S_IRGRP | S_IWGRP);
  const bool allows_others = allows(S_IROTH | S_IWOTH);
  if (allows_group == allows_others) return allows_others;
  return is_in_group(user, file.st_gid) == allows_group;
}

}  // namespace

std::optional<std::string> reason_to_refuse(int connection, const std::filesystem::path& store) {
  const std::string remedy = "give the gateway a password";
  try {
    const uid_t user = owner_of_other_end(connection);
    if (may_use(user, store)) return std::nullopt;
    return "the store's mode does not admit user " + std::to_string(user) +
           "; change it with `shmq configure --mode`, or " + remedy;
  } catch (const std::runtime_error& error) {
    return std::string("cannot find out whether this client's user may use the store: ") +
           error.what() + "; use a Unix socket, or " + remedy;
  }
}

}  // namespace shmq::gateway
