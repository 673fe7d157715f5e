// iceoryx 2 through its C binding, set to lose nothing, with its own daemon. It only polls here.
#include "peers/peers.hpp"

#ifdef SHMQ_BENCH_ICEORYX
extern "C" {
#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>
}
#include <unistd.h>

#include <fstream>

#include "core/pair_trial.hpp"

namespace bench {
namespace {

std::size_t queue_capacity(const Setup& setup) {
  constexpr std::size_t most = 256;
  return std::min(setup.slots(), most);
}

struct Daemon {
  Scratch scratch;
  Program program;
  int topics = 0;

  explicit Daemon(const Setup& setup) : program(command(setup), scratch / "log") {
    program.await_ready([this] { return program.output().find("is ready") != std::string::npos; });
  }

  [[nodiscard]] std::vector<std::string> command(const Setup& setup) const {
    // The daemon's names are machine-wide, so another one must be left alone.
    const std::string lock = "/tmp/iox-unique-roudi.lock";
    if (std::filesystem::exists(lock)) throw Unavailable("another iox-roudi has made " + lock);

    const std::string config = scratch / "roudi.toml";
    std::ofstream(config) << "[general]\nversion = 1\n[[segment]]\n[[segment.mempool]]\nsize = "
                          << setup.payload_bytes << "\ncount = " << 2 * (queue_capacity(setup) + 2)
                          << '\n';
    return {"iox-roudi", "--config-file", config, "--monitoring-mode", "off", "--kill-delay", "1"};
  }
};

void join_daemon() {
  iox_set_loglevel(Iceoryx_LogLevel_Error);
  iox_runtime_init(("shmq-bench-" + std::to_string(getpid())).c_str());
}

class Iceoryx {
 public:
  static constexpr bool has_ring = false;

  explicit Iceoryx(const Setup& setup)
      : daemon_(shared_service<Daemon>(setup)), topic_(std::to_string(++daemon_->topics)) {}

  class Sender : Immovable {
   public:
    Sender(Iceoryx& channel, const Setup& setup)
        : size_(static_cast<std::uint32_t>(setup.payload_bytes)) {
      join_daemon();
      iox_pub_options_t options;
      iox_pub_options_init(&options);
      options.subscriberTooSlowPolicy = ConsumerTooSlowPolicy_WAIT_FOR_CONSUMER;
      publisher_ = iox_pub_init(&storage_, "shmq", "bench", channel.topic_.c_str(), &options);
      await("an iceoryx subscriber", [this] { return iox_pub_has_subscribers(publisher_); });
    }
    ~Sender() { iox_pub_deinit(publisher_); }

    void send(Words payload) {
      send_in_place(
          [payload](std::span<Word> chunk) { std::ranges::copy(payload, chunk.begin()); });
    }

    template <class Filler>
    void send_in_place(const Filler& fill_in) {
      void* chunk = nullptr;
      if (iox_pub_loan_chunk(publisher_, &chunk, size_) != AllocationResult_SUCCESS) {
        throw std::runtime_error("iceoryx has no chunk to lend");
      }
      fill_in(as_writable_words(chunk, size_));
      iox_pub_publish_chunk(publisher_, chunk);
    }

   private:
    iox_pub_storage_t storage_{};
    iox_pub_t publisher_ = nullptr;
    std::uint32_t size_;
  };

  class Receiver : Immovable {
   public:
    Receiver(Iceoryx& channel, const Setup& setup) : size_(setup.payload_bytes), pace_(setup) {
      join_daemon();
      iox_sub_options_t options;
      iox_sub_options_init(&options);
      options.queueCapacity = queue_capacity(setup);
      options.queueFullPolicy = QueueFullPolicy_BLOCK_PRODUCER;
      subscriber_ = iox_sub_init(&storage_, "shmq", "bench", channel.topic_.c_str(), &options);
    }
    ~Receiver() { iox_sub_deinit(subscriber_); }

    template <class Visitor>
    void receive(const Visitor& visit) {
      const void* chunk = nullptr;
      pace_.take_one(
          [&] { return iox_sub_take_chunk(subscriber_, &chunk) == ChunkReceiveResult_SUCCESS; });
      visit(as_words(chunk, size_));
      iox_sub_release_chunk(subscriber_, chunk);
    }

   private:
    iox_sub_storage_t storage_{};
    iox_sub_t subscriber_ = nullptr;
    std::size_t size_;
    ReaderPace pace_;
  };

 private:
  std::shared_ptr<Daemon> daemon_;
  std::string topic_;
};

}  // namespace

constexpr Peer peers::iceoryx{"iceoryx", pair_trial<Iceoryx>};

}  // namespace bench
#else
constexpr bench::Peer bench::peers::iceoryx{"iceoryx", not_installed};
#endif
