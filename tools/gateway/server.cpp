// Sockets, timers and signals, on one thread. The only file that includes Boost.Asio.
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>
#include <memory>
#include <sstream>

#include "gateway/admission.hpp"
#include "gateway/client.hpp"
#include "gateway/handlers.hpp"
#include "gateway/hub.hpp"
#include "gateway/listeners.hpp"

namespace shmq::gateway {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
// Naming the executor spares each operation a type-erased one.
using Executor = asio::io_context::executor_type;
using AnyProtocol = asio::generic::stream_protocol;
using Socket = asio::basic_stream_socket<AnyProtocol, Executor>;
using Acceptor = asio::basic_socket_acceptor<AnyProtocol, Executor>;
using Watched = asio::posix::stream_descriptor;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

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

/// Lives as long as a handler or the syncer refers to it.
class Connection final : public Link, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Hub& hub, Clients& clients, Socket socket, bool is_tcp, std::string peer)
      : socket_(std::move(socket)),
        is_tcp_(is_tcp),
        client_(hub, clients, *this, std::move(peer)) {}

  // All the requests of one read are answered with one write.
  void take_turn() {
    if (!socket_.is_open()) return;
    for (bool has_more = true; has_more;) {
      has_more = client_.run();
      if (!flush()) break;
    }
    client_.enforce_buffer_limit();
    error_code ignored;
    if (client_.is_finished()) {
      socket_.close(ignored);
    } else {
      if (client_.has_said_all()) socket_.shutdown(Socket::shutdown_send, ignored);
      if (!is_reading_ && client_.wants_input()) read();
    }
    client_.hub.room.serve_due();
    client_.hub.room.attach_lasting();
  }

  void schedule() override {
    if (std::exchange(is_scheduled_, true)) return;
    asio::post(socket_.get_executor(), [self = shared_from_this()] {
      self->is_scheduled_ = false;
      self->take_turn();
    });
  }

  std::shared_ptr<void> owner() override { return shared_from_this(); }

  [[nodiscard]] bool is_tcp() const noexcept override { return is_tcp_; }

  bool has_hung_up() override {
    pollfd watched{socket_.native_handle(), POLLRDHUP, 0};
    return ::poll(&watched, 1, 0) > 0;
  }

 private:
  void read() {
    is_reading_ = true;
    const std::span<char> room = client_.input_room();
    socket_.async_read_some(
        asio::buffer(room.data(), room.size()),
        [self = shared_from_this()](const error_code& error, std::size_t bytes) {
          self->is_reading_ = false;
          if (error) {
            self->client_.input_ended();
          } else {
            self->client_.received(bytes);
          }
          self->take_turn();
        });
  }

  // True if nothing is left.
  bool flush() {
    while (!client_.unsent().empty() && !is_awaiting_room_) {
      error_code error;
      const std::size_t bytes = socket_.write_some(asio::buffer(client_.unsent()), error);
      if (error == asio::error::would_block) {
        await_room();
      } else if (error) {
        client_.drop();
      } else {
        client_.sent(bytes);
      }
    }
    return client_.unsent().empty();
  }

  void await_room() {
    is_awaiting_room_ = true;
    socket_.async_wait(Socket::wait_write, [self = shared_from_this()](const error_code&) {
      self->is_awaiting_room_ = false;
      self->take_turn();
    });
  }

  Socket socket_;
  bool is_tcp_;
  Client client_;
  bool is_reading_ = false;
  bool is_awaiting_room_ = false;
  bool is_scheduled_ = false;
};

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
    const auto refuse = [&](const std::string& reply) {
      ++hub_.statistics.rejected_connections;
      socket.write_some(asio::buffer('-' + reply + "\r\n"), error);
    };
    if (clients_.size() >= hub_.settings.limits.clients) {
      return refuse("ERR max number of clients reached");
    }
    if (door.is_tcp && hub_.settings.password.empty()) {
      if (const auto reason = reason_to_refuse(socket.native_handle(), hub_.keys.store().path())) {
        hub_.complain("refused a connection from " + describe_tcp(door.peer) + ": " + *reason);
        return refuse("DENIED " + *reason);
      }
    }
    if (door.is_tcp) {
      socket.set_option(asio::ip::tcp::no_delay(true), error);
      keep_alive(socket);
    } else {
      socket.set_option(Socket::send_buffer_size(1 << 20), error);  // TCP's grows by itself.
    }
    std::string peer = door.is_tcp ? describe_tcp(door.peer) : "unix:0";
    std::make_shared<Connection>(hub_, clients_, std::move(socket), door.is_tcp, std::move(peer))
        ->take_turn();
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
  if (parse_address(settings.address).is_loopback() || !settings.password.empty()) return;
  throw std::invalid_argument(
      "other hosts could reach " + settings.address +
      ", so it needs a password; put one in SHMQ_SERVE_PASSWORD or --password-file");
}

void serve(const Store& store, Settings settings) {
  check_address(settings);
  if (!settings.socket && !settings.port) settings.socket = store.path() / "gateway.sock";
  fit_clients_to_descriptors(settings);
  Server(store, std::move(settings)).run();
}

}  // namespace shmq::gateway
