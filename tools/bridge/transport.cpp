#include "bridge/transport.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/ssl.hpp>
#include <cerrno>
#include <system_error>
#include <vector>

#include "common/text.hpp"

namespace shmq::bridge {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Endpoint = asio::generic::stream_protocol::endpoint;
using Socket = asio::generic::stream_protocol::socket;

/// A server that neither takes nor sends a byte for this long is given up.
constexpr std::chrono::seconds silence_limit{10};
/// The same for connecting to an address that is not the host's last.
constexpr std::chrono::seconds address_limit{3};

bool is_ip_address(const std::string& host) {
  error_code error;
  asio::ip::make_address(host, error);
  return !error;
}

std::string no_answer(std::chrono::seconds limit) {
  return "no answer for " + std::to_string(limit.count()) + " s";
}

}  // namespace

void Waiter::Ring::operator()() const noexcept { ::eventfd_write(descriptor, 1); }

Waiter::Waiter(const std::stop_token& stop)
    : bell_(::eventfd(0, EFD_CLOEXEC), "eventfd"), on_stop_(stop, Ring{bell_.get()}) {}

void Waiter::sleep(std::chrono::milliseconds time) const {
  pollfd watched{bell_.get(), POLLIN, 0};
  while (::poll(&watched, 1, static_cast<int>(time.count())) < 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "poll");
  }
  if (watched.revents != 0) throw Stopped();
}

class Transport::State {
 public:
  State(const Address& address, const std::optional<Tls>& tls, const Waiter& waiter,
        OnInput on_input)
      : name_(common::printable(to_string(address))),
        on_input_(std::move(on_input)),
        bell_(loop_, ::fcntl(waiter.bell(), F_DUPFD_CLOEXEC, 0)) {
    bell_.async_wait(asio::posix::stream_descriptor::wait_read,
                     [this](const error_code& error) { is_stopped_ = !error; });
    connect(resolve(address));
    error_code ignored;  // A Unix socket has no such option.
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    if (tls) shake_hands(address.host, *tls);
  }

  void send(std::string_view bytes) {
    for (bool has_failed = false; !bytes.empty() && !has_failed && !end_;) {
      is_writing_ = true;
      const auto on_written = [&](const error_code& error, std::size_t size) {
        is_writing_ = false;
        has_failed = static_cast<bool>(error);
        bytes.remove_prefix(size);
      };
      with_stream([&](auto& stream) { stream.async_write_some(asio::buffer(bytes), on_written); });
      // A server may take no more until its replies are read.
      for (loop_.poll_one(); is_writing_; step()) keep_reading();
    }
  }

  void await_input() {
    keep_reading();
    if (end_) fail(end_);
    while (is_reading_) step();
  }

 private:
  template <class Use>
  void with_stream(Use use) {
    tls_ ? use(*tls_) : use(socket_);
  }

  // False if nothing has happened in that time.
  bool try_step(std::chrono::seconds limit) {
    const bool has_run = !is_stopped_ && loop_.run_one_for(limit) != 0;
    if (is_stopped_) throw Stopped();
    return has_run;
  }
  void step() {
    if (!try_step(silence_limit)) throw Outage(no_answer(silence_limit));
  }

  std::vector<Endpoint> resolve(const Address& address) {
    if (address.port == 0) return {asio::local::stream_protocol::endpoint(address.host)};
    error_code error;
    std::vector<Endpoint> endpoints;
    for (const auto& found :
         asio::ip::tcp::resolver(loop_).resolve(address.host, std::to_string(address.port),
                                                asio::ip::tcp::resolver::numeric_service, error)) {
      endpoints.emplace_back(found.endpoint());
    }
    if (error) throw Outage(error.message());
    return endpoints;
  }

  void connect(const std::vector<Endpoint>& endpoints) {
    std::string trouble = "it has no address";
    for (const Endpoint& endpoint : endpoints) {
      const auto limit = &endpoint == &endpoints.back() ? silence_limit : address_limit;
      std::optional<error_code> outcome;
      socket_.async_connect(endpoint, [&](const error_code& error) { outcome = error; });
      while (!outcome && try_step(limit)) {
      }
      if (outcome && !*outcome) return;
      trouble = outcome ? outcome->message() : no_answer(limit);
      socket_.close();
      while (!outcome) step();
    }
    throw Outage(trouble);
  }

  // A cluster may name its nodes by addresses that their certificate lacks, so the URL's host will
  // do for any node.
  void shake_hands(const std::string& host, const Tls& tls) {
    SSL* const native = tls_.emplace(socket_, *tls.context).native_handle();
    std::string asked_for = is_ip_address(host) ? tls.host : host;
    if (!is_ip_address(asked_for)) {
      ::SSL_ctrl(native, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, asked_for.data());
    }
    tls_->set_verify_callback([host, tls](bool is_signed, asio::ssl::verify_context& chain) {
      using Check = asio::ssl::host_name_verification;
      if (Check(host)(is_signed, chain) || Check(tls.host)(is_signed, chain)) return true;
      if (is_signed)
        ::X509_STORE_CTX_set_error(chain.native_handle(), X509_V_ERR_HOSTNAME_MISMATCH);
      return false;
    });
    if (!tls.verifies) tls_->set_verify_mode(asio::ssl::verify_none);
    std::optional<error_code> outcome;
    tls_->async_handshake(asio::ssl::stream_base::client,
                          [&](const error_code& error) { outcome = error; });
    while (!outcome) {
      if (!try_step(silence_limit)) throw Outage(no_answer(silence_limit) + " to a TLS handshake");
    }
    if (!*outcome) return;
    const long verdict = ::SSL_get_verify_result(native);
    if (!tls.verifies || verdict == X509_V_OK) fail(*outcome);
    throw std::runtime_error("the certificate of " + name_ +
                             " is refused: " + ::X509_verify_cert_error_string(verdict));
  }

  void keep_reading() {
    if (is_reading_ || end_) return;
    is_reading_ = true;
    const auto on_read = [this](const error_code& error, std::size_t size) {
      is_reading_ = false;
      end_ = error;
      has_heard_ = has_heard_ || size != 0;
      if (size != 0) on_input_({input_.data(), size});
    };
    with_stream([&](auto& stream) { stream.async_read_some(asio::buffer(input_), on_read); });
  }

  // In TLS 1.3, a server's verdict on the client's certificate comes in place of its first reply.
  [[noreturn]] void fail(const error_code& error) const {
    if (error.category() == asio::error::get_ssl_category() && !has_heard_) {
      throw std::runtime_error("TLS with " + name_ + " has failed: " + error.message());
    }
    const bool has_closed =
        error == asio::error::eof || error == asio::ssl::error::stream_truncated;
    throw Hangup(has_closed ? "Server closed the connection" : error.message());
  }

  std::string name_;
  OnInput on_input_;
  asio::io_context loop_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
  asio::posix::stream_descriptor bell_;
  Socket socket_{loop_};
  std::optional<asio::ssl::stream<Socket&>> tls_;
  std::array<char, std::size_t{64} << 10> input_{};
  error_code end_;  // Of the input.
  bool is_reading_ = false;
  bool is_writing_ = false;
  bool has_heard_ = false;
  bool is_stopped_ = false;
};

Transport::Transport(const Address& address, const std::optional<Tls>& tls, const Waiter& waiter,
                     OnInput on_input)
    : state_(std::make_unique<State>(address, tls, waiter, std::move(on_input))) {}

Transport::~Transport() = default;

void Transport::send(std::string_view bytes) { state_->send(bytes); }

void Transport::await_input() { state_->await_input(); }

}  // namespace shmq::bridge
