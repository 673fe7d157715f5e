#include "cli/listening.hpp"

#include <poll.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace shmq::cli {

void Listening::print_pushes(Duration block) {
  using commands::Reply;
  const commands::Pushes pushes = subscriptions_.take({.count = 256, .block = block});
  std::string text;
  const auto show = [&](const Reply& reply) {
    text += format_ == console::Format::json ? console::format_json(reply)
                                             : console::format_text(reply);
  };
  if (pushes.missed != 0) {
    show(commands::array_of(commands::Bulk("missed"), commands::count_reply(pushes.missed)));
  }
  for (const Reply& reply : pushes.replies) {
    show(reply);
    failed_ = failed_ || reply.failed();
  }
  if (!text.empty()) console::print(stdout, text);
  if (!subscriptions_.any()) selector_.reset();
}

void Listening::until_readable(int descriptor) {
  while (subscriptions_.any()) {
    if (!selector_) selector_.emplace().add(*subscriptions_.subscriber());
    std::array<pollfd, 2> watched{{{descriptor, POLLIN, 0}, {selector_->descriptor(), POLLIN, 0}}};
    if (::poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "cannot wait for input");
    }
    if (watched[1].revents != 0 && !selector_->wait({}).empty()) print_due();
    if (watched[0].revents != 0) return;
  }
}

void Listening::for_ever() {
  selector_.reset();
  print_due();
  while (subscriptions_.any()) print_pushes(forever);
}

}  // namespace shmq::cli
