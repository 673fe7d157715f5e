// Aeron IPC through its C client, with a private media driver. It only polls.
#include "peers/peers.hpp"

#ifdef SHMQ_BENCH_AERON
#include <aeronc.h>

#include <bit>

#include "core/pair_trial.hpp"

namespace bench {
namespace {

constexpr std::size_t mtu = 8 * kib;
constexpr std::size_t frame_header = 32;

int succeed(int result) {
  if (result < 0) throw std::runtime_error(std::string("Aeron: ") + aeron_errmsg());
  return result;
}

/// One thread that naps for a millisecond when idle, since a spinning one would take a core from
/// the clients. Clients send no heartbeat while they are timed or asleep, hence the long timeouts.
struct Driver {
  Scratch scratch;
  std::string folder = scratch / "aeron";
  Program program{
      {SHMQ_BENCH_AERONMD, "-Daeron.dir=" + folder, "-Daeron.threading.mode=SHARED",
       "-Daeron.shared.idle.strategy=sleep-ns", "-Daeron.shared.idle.strategy.init.args=1ms",
       "-Daeron.term.buffer.sparse.file=false", "-Daeron.ipc.mtu.length=" + std::to_string(mtu),
       "-Daeron.client.liveness.timeout=3600s", "-Daeron.publication.unblock.timeout=7200s"},
      scratch / "log"};
  std::int32_t streams = 0;

  Driver() {
    program.await_ready([this] { return std::filesystem::exists(folder + "/cnc.dat"); });
  }
};

/// A connection with no thread of its own to compete for the pinned core.
class Client : Immovable {
 public:
  explicit Client(const Driver& driver) {
    succeed(aeron_context_init(&context_));
    succeed(aeron_context_set_dir(context_, driver.folder.c_str()));
    succeed(aeron_context_set_use_conductor_agent_invoker(context_, true));
    succeed(aeron_context_set_pre_touch_mapped_memory(context_, true));
    succeed(aeron_init(&client_, context_));
    succeed(aeron_start(client_));
  }
  ~Client() {
    aeron_close(client_);
    aeron_context_close(context_);
  }

  [[nodiscard]] aeron_t* get() const { return client_; }

  void work_until(const std::function<bool()>& ready) const {
    await("Aeron's driver", [&] {
      succeed(aeron_main_do_work(client_));
      return ready();
    });
  }

 private:
  aeron_context_t* context_ = nullptr;
  aeron_t* client_ = nullptr;
};

struct SharedWriter {
  using Publication = aeron_publication_t;
  static constexpr auto add = aeron_async_add_publication;
  static constexpr auto added = aeron_async_add_publication_poll;
  static constexpr auto is_connected = aeron_publication_is_connected;
  static constexpr auto offer = aeron_publication_offer;
};

struct ExclusiveWriter {
  using Publication = aeron_exclusive_publication_t;
  static constexpr auto add = aeron_async_add_exclusive_publication;
  static constexpr auto added = aeron_async_add_exclusive_publication_poll;
  static constexpr auto is_connected = aeron_exclusive_publication_is_connected;
  static constexpr auto offer = aeron_exclusive_publication_offer;
};

template <class Writer>
class Aeron {
 public:
  static constexpr bool has_ring = true;

  explicit Aeron(const Setup& setup) : stream_(++driver_->streams) {
    const std::size_t term = std::bit_floor(setup.ring_bytes / 3);  // A log is three terms.
    if (setup.payload_bytes > term / 8) throw Unavailable("the payload is too large for its terms");
    uri_ = "aeron:ipc?term-length=" + std::to_string(term);
    set_active(true);
  }

  /// The driver's naps would show in the tails of the other entrants.
  void set_active(bool active) const { driver_->program.set_running(active); }

  class Sender {
   public:
    Sender(Aeron& channel, const Setup& /*setup*/) : client_(*channel.driver_) {
      aeron_async_add_publication_t* request = nullptr;
      succeed(Writer::add(&request, client_.get(), channel.uri_.c_str(), channel.stream_));
      client_.work_until([&] { return succeed(Writer::added(&publication_, request)) > 0; });
      client_.work_until([&] { return Writer::is_connected(publication_); });
    }

    void send(Words payload) {
      const auto* bytes =
          static_cast<const std::uint8_t*>(static_cast<const void*>(payload.data()));
      for (;;) {
        const std::int64_t result =
            Writer::offer(publication_, bytes, payload.size_bytes(), nullptr, nullptr);
        if (result > 0) return;
        if (result < AERON_PUBLICATION_ADMIN_ACTION) succeed(-1);
      }
    }

   private:
    Client client_;
    typename Writer::Publication* publication_ = nullptr;
  };

  class Receiver : Immovable {
   public:
    Receiver(Aeron& channel, const Setup& setup) : client_(*channel.driver_), pace_(setup) {
      aeron_async_add_subscription_t* request = nullptr;
      succeed(aeron_async_add_subscription(&request, client_.get(), channel.uri_.c_str(),
                                           channel.stream_, nullptr, nullptr, nullptr, nullptr));
      client_.work_until(
          [&] { return succeed(aeron_async_add_subscription_poll(&subscription_, request)) > 0; });
      if (setup.payload_bytes + frame_header > mtu) {
        succeed(aeron_image_fragment_assembler_create(&assembler_, forward, this));
      }
    }
    ~Receiver() {
      if (assembler_ != nullptr) aeron_image_fragment_assembler_delete(assembler_);
    }

    template <class Visitor>
    void receive(const Visitor& visit) {
      if (image_ == nullptr) [[unlikely]] {
        client_.work_until([this] { return aeron_subscription_image_count(subscription_) > 0; });
        image_ = aeron_subscription_image_at_index(subscription_, 0);
      }
      visitor_ = &visit;
      handler_ = deliver<Visitor>;
      for (delivered_ = false; !delivered_;) {
        pace_.take_some(read_count, [this] {
          return static_cast<std::size_t>(
              succeed(assembler_ == nullptr
                          ? aeron_image_poll(image_, handler_, this, read_count)
                          : aeron_image_poll(image_, aeron_image_fragment_assembler_handler,
                                             assembler_, read_count)));
        });
      }
      visitor_ = nullptr;
      if (failure_) std::rethrow_exception(failure_);
    }

   private:
    template <class Visitor>
    static void deliver(void* self, const std::uint8_t* data, std::size_t size,
                        aeron_header_t* /*header*/) noexcept {
      Receiver& receiver = *static_cast<Receiver*>(self);
      receiver.delivered_ = true;
      try {
        (*static_cast<const Visitor*>(receiver.visitor_))(as_words(data, size));
      } catch (...) {
        receiver.failure_ = std::current_exception();  // It cannot pass through C.
      }
    }

    static void forward(void* self, const std::uint8_t* data, std::size_t size,
                        aeron_header_t* header) noexcept {
      static_cast<Receiver*>(self)->handler_(self, data, size, header);
    }

    Client client_;
    ReaderPace pace_;
    aeron_subscription_t* subscription_ = nullptr;
    aeron_image_t* image_ = nullptr;
    aeron_image_fragment_assembler_t* assembler_ = nullptr;
    aeron_fragment_handler_t handler_ = nullptr;
    const void* visitor_ = nullptr;
    bool delivered_ = false;
    std::exception_ptr failure_;
  };

 private:
  std::shared_ptr<Driver> driver_ = shared_service<Driver>();
  std::int32_t stream_;
  std::string uri_;
};

}  // namespace

constexpr Peer peers::aeron_shared{"aeron_shared", pair_trial<Aeron<SharedWriter>>};
constexpr Peer peers::aeron_exclusive{"aeron_exclusive", pair_trial<Aeron<ExclusiveWriter>>};

}  // namespace bench
#else
constexpr bench::Peer bench::peers::aeron_shared{"aeron_shared", not_installed};
constexpr bench::Peer bench::peers::aeron_exclusive{"aeron_exclusive", not_installed};
#endif
