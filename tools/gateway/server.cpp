// Listening sockets, timers and signals, on one thread.
#include <fcntl.h>
#include <sys/stat.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <list>
#include <memory>
#include <sstream>

#include "gateway/admission.hpp"
#include "gateway/connection.hpp"
#include "gateway/handlers.hpp"
#include "gateway/hub.hpp"
#include "gateway/listeners.hpp"

namespace shmq::gateway {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Acceptor = asio::basic_socket_acceptor<AnyProtocol, Executor>;
using Watched = asio::posix::stream_descriptor;

asio::ip::address parse_address(const std::string& text) {
  error_code error;
  auto address = asio::ip::make_address(text == "localhost" ? "127.0.0.1" : text, error);
  if (error) throw std::invalid_argument("--bind takes an IP address, such as 0.0.0.0 or ::1");
  return address;
}

std::string describe_tcp(const AnyProtocol::endpoint& any) {
  asio::ip::tcp::endpoint endpoint;
  std::memcpy(endpoint.data(), any.data(), std::min(any.size(), endpoint.capacity()));
  std::ostringstream text;
  text << endpoint;
  return text.str();
}

class Server final : public EventLoop {
 public:
  Server(const Store& store, Settings settings)
      : hub_(store, std::move(settings), gateway_commands(), *this) {}
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { hub_.syncer.abandon_clients(); }

  void run() {
    signals_.async_wait([this](const error_code& /*error*/, int /*signal*/) { loop_.stop(); });
    Settings& settings = hub_.settings;
    std::vector<std::string> places;
    if (settings.socket) places.push_back(listen_on_path(*settings.socket));
    if (settings.port) places.push_back(listen_on_port(settings));
    if (hub_.keys.store().is_durable()) hub_.syncer.start();
    on_alarm();
    for (const std::string& place : places) settings.notify("listening on " + place);
    while (loop_.run_one() != 0) {
      poll_while_busy();
      hub_.room.attach_all();
    }
  }

  void watch(int descriptor, std::function<void()> on_readable) override {
    const int copy = ::fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
      throw Error({errno, std::generic_category()}, "the gateway is out of descriptors");
    await_readable(watches_.emplace_back(Watch{{loop_, copy}, std::move(on_readable)}));
  }

  void soon(std::function<void()> work) override { asio::post(loop_, std::move(work)); }

  void set_alarm(Instant time) override {
    if (time >= alarm_time_) return;
    alarm_time_ = time;
    alarm_.expires_at(time);
    alarm_.async_wait([this](const error_code& error) {
      if (error) return;
      alarm_time_ = Instant::max();
      on_alarm();
    });
  }

 private:
  struct Watch {
    Watched descriptor;
    std::function<void()> on_readable;
  };
  struct Door {
    Door(asio::io_context& loop, bool tcp) : acceptor(loop), pause(loop), is_tcp(tcp) {}

    Acceptor acceptor;
    Timer pause;
    bool is_tcp;
    AnyProtocol::endpoint peer{};
  };

  void on_alarm() {
    hub_.on_alarm([this] {
      for (const auto& [id, client] : clients_) client->drop_if_stalled();
    });
  }

  // A client that finds the gateway asleep pays for waking it, about as much as for its request.
  void poll_while_busy() {
    for (Instant last = Clock::now();
         Clock::now() - last < hub_.settings.spin && !loop_.stopped();) {
      if (loop_.poll() != 0) last = Clock::now();
      hub_.room.attach_lasting();
    }
  }

  void await_readable(Watch& watch) {
    watch.descriptor.async_wait(Watched::wait_read, [this, &watch](const error_code& error) {
      if (error) return;
      watch.on_readable();
      await_readable(watch);
    });
  }

  std::string listen_on_path(const std::filesystem::path& path) {
    clear_socket_path(path);
    listen(asio::local::stream_protocol::endpoint(path.native()), "'" + path.native() + "'");
    socket_file_.emplace(path);
    return path;
  }

  std::string listen_on_port(Settings& settings) {
    const asio::ip::tcp::endpoint wanted(parse_address(settings.address), *settings.port);
    std::string place = describe_tcp(listen(wanted, describe_tcp(wanted)).local_endpoint());
    settings.port = static_cast<std::uint16_t>(std::stoul(place.substr(place.rfind(':') + 1)));
    return place;
  }

  Acceptor& listen(const AnyProtocol::endpoint& endpoint, const std::string& place) {
    const bool is_tcp = endpoint.protocol().family() != AF_UNIX;
    Door& door = doors_.emplace_back(loop_, is_tcp);
    error_code error;
    door.acceptor.open(endpoint.protocol(), error);
    // Linux gives a socket's file the mode that the socket has, so it is never open to others.
    if (!error && !is_tcp && ::fchmod(door.acceptor.native_handle(), S_IRUSR | S_IWUSR) != 0) {
      error.assign(errno, boost::system::system_category());
    }
    if (!error) door.acceptor.set_option(Acceptor::reuse_address(true), error);
    if (!error) door.acceptor.bind(endpoint, error);
    if (!error) door.acceptor.listen(Acceptor::max_listen_connections, error);
    if (error) throw std::runtime_error("cannot listen on " + place + ": " + error.message());
    accept(door);
    return door.acceptor;
  }

  void accept(Door& door) {
    door.acceptor.async_accept(door.peer, [this, &door](const error_code& error, Socket socket) {
      if (!error) {
        admit(door, std::move(socket));
        return accept(door);
      }
      hub_.complain("cannot accept a connection: " + error.message());
      door.pause.expires_after(std::chrono::milliseconds(100));
      door.pause.async_wait([this, &door](const error_code& /*error*/) { accept(door); });
    });
  }

  void admit(const Door& door, Socket socket) {
    error_code error;
    socket.non_blocking(true, error);
    if (error) return;
    common::TlsContext* const tls = door.is_tcp ? hub_.settings.tls.get() : nullptr;
    const bool is_full = clients_.size() >= hub_.settings.limits.clients;
    std::string refusal = is_full ? "ERR max number of clients reached" : denial(door, socket);
    if (!refusal.empty()) {
      ++hub_.statistics.rejected_connections;
      if (tls == nullptr) socket.write_some(asio::buffer('-' + refusal + "\r\n"), error);
      // With TLS, a client can be told only after a handshake, and so takes a place meanwhile.
      if (tls != nullptr && is_full) hub_.complain("refused a connection: " + refusal);
      if (tls == nullptr || is_full) return;
    }
    if (door.is_tcp) {
      socket.set_option(asio::ip::tcp::no_delay(true), error);
      keep_alive(socket);
    } else {
      socket.set_option(Socket::send_buffer_size(1 << 20), error);  // TCP's grows by itself.
    }
    std::string peer = door.is_tcp ? describe_tcp(door.peer) : "unix:0";
    start_client(hub_, clients_,
                 {std::move(socket), door.is_tcp, std::move(peer), tls, std::move(refusal)});
  }

  // Empty if the connection's user may come in.
  std::string denial(const Door& door, Socket& socket) {
    if (!door.is_tcp || hub_.settings.identifies_clients()) return {};
    const auto reason = reason_to_refuse(socket.native_handle(), hub_.keys.store().path());
    if (!reason) return {};
    hub_.complain("refused a connection from " + describe_tcp(door.peer) + ": " + *reason);
    return "DENIED " + *reason;
  }

  // So that a blocked client whose host has vanished leaves its line within two minutes.
  static void keep_alive(Socket& socket) {
    error_code ignored;
    socket.set_option(Socket::keep_alive(true), ignored);
    for (const auto& [option, value] :
         {std::pair{TCP_KEEPIDLE, 60}, {TCP_KEEPINTVL, 15}, {TCP_KEEPCNT, 3}}) {
      ::setsockopt(socket.native_handle(), IPPROTO_TCP, option, &value, sizeof(value));
    }
  }

  // `clients_` and `hub_` outlive the loop, whose handlers own the clients.
  Clients clients_;
  Hub hub_;
  asio::io_context loop_{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
  asio::basic_signal_set<Executor> signals_{loop_, SIGINT, SIGTERM};
  Timer alarm_{loop_};
  Instant alarm_time_ = Instant::max();
  std::list<Watch> watches_;
  std::list<Door> doors_;
  std::optional<SocketFile> socket_file_;
};

}  // namespace

void check_address(const Settings& settings) {
  if (parse_address(settings.address).is_loopback() || settings.identifies_clients()) return;
  throw std::invalid_argument(
      "other hosts could reach " + settings.address +
      ", so it needs a password; put one in SHMQ_SERVE_PASSWORD or --password-file, or "
      "ask for clients' certificates with --tls-ca");
}

void serve(const Store& store, Settings settings) {
  check_address(settings);
  if (!settings.socket && !settings.port) settings.socket = store.path() / "gateway.sock";
  fit_clients_to_descriptors(settings);
  Server(store, std::move(settings)).run();
}

}  // namespace shmq::gateway
