// A store on a disk, beside Redis with its append-only file on the same disk.
#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include <shmq/shmq.hpp>

#include "bridge/connection.hpp"
#include "core/redis_command.hpp"
#include "core/team.hpp"
#include "format/store_file.hpp"
#include "measures/trials.hpp"

namespace bench {
namespace {

namespace fs = std::filesystem;

using Add = std::function<void()>;

class DiskScratch : public Scratch {
 public:
  DiskScratch() : Scratch("/var/tmp") {
    if (!shmq::Store::open(*this / "probe").is_durable()) {
      throw Unavailable("/var/tmp is not on a disk");
    }
  }
};

/// Each writer is a process that waits for one add before it makes the next.
template <class Service>
Trial writers_trial(std::shared_ptr<Service> service, std::size_t writers) {
  const auto added = share<std::atomic<std::uint64_t>>();
  const auto body = [&](std::size_t index, const Team::Serve& serve) {
    // A team needs two, and one that has finished its turn polls.
    if (index >= writers) {
      return serve([](const Turn& turn) { std::this_thread::sleep_until(turn.deadline()); });
    }
    const Add add = service->connect();
    serve([&](const Turn& turn) {
      std::uint64_t count = 0;
      for (; Clock::now() < turn.deadline(); ++count) add();
      *added += count;
    });
  };
  const auto team = std::make_shared<Team>(std::max<std::size_t>(writers, 2), body);
  return [service, added, team](Duration length) {
    *added = 0;
    team->play(length);
    const double rate = 1000 * million_per_second(*added, length);
    service->settle();
    return Round{rate};
  };
}

class DiskStore {
 public:
  explicit DiskStore(shmq::SyncPolicy policy) : policy_(policy) {}

  [[nodiscard]] Add connect() const {
    return [stream = open(), payload = std::string(small_bytes, 'x')] {
      stream.add(shmq::Message::raw(payload));
    };
  }
  /// So that its unsynced pages do not slow the next entrant.
  void settle() const { open().sync(); }

 private:
  [[nodiscard]] shmq::Stream open() const {
    return shmq::Store::open(scratch_ / "store", {.sync = policy_})
        .stream("bench", {.policy = shmq::Policy::drop_oldest});
  }

  DiskScratch scratch_;
  shmq::SyncPolicy policy_;
};

class JournalingRedis {
 public:
  explicit JournalingRedis(const char* appendfsync)
      : program_(redis_command(scratch_, {"--appendonly", "yes", "--appendfsync", appendfsync,
                                          "--auto-aof-rewrite-percentage", "0"}),
                 scratch_ / "log") {
    program_.await_ready([this] { return program_.output().find("eady to accept") != npos; });
  }

  [[nodiscard]] Add connect() {
    std::string command;
    shmq::bridge::encode(command, {"XADD", "bench", "*", "payload", std::string(small_bytes, 'x')});
    return [connection = std::make_shared<shmq::bridge::Connection>(address_, waiter_), command] {
      connection->send(command);
      const shmq::bridge::Reply reply = connection->receive();
      if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error(reply->str);
    };
  }
  static void settle() { ::sync(); }

 private:
  static constexpr std::size_t npos = std::string::npos;

  DiskScratch scratch_;
  shmq::bridge::Address address_{scratch_ / "socket"};
  shmq::bridge::Waiter waiter_{{}};
  Program program_;
};

/// A full stream that nobody has open, and that is not in the page cache.
class ColdStream {
 public:
  explicit ColdStream(std::size_t bytes) : entries_(bytes / kib) {
    const shmq::Stream stream = shmq::Store::open(store_, {.sync = shmq::SyncPolicy::never()})
                                    .stream("bench", {.capacity = 2 * bytes});
    const std::string payload(kib, 'x');
    for (std::size_t entry = 0; entry < entries_; ++entry) stream.add(shmq::Message::raw(payload));
    stream.sync();
  }

  [[nodiscard]] Duration time_reading() const {
    const int file = open_uncached();
    std::vector<char> buffer(mib);
    const Time start = Clock::now();
    for (off_t at = 0; (at = lseek(file, at, SEEK_DATA)) >= 0;) {
      at += checked(pread(file, buffer.data(), buffer.size(), at), "pread");
    }
    const Duration time = Clock::now() - start;
    close(file);
    return time;
  }

  [[nodiscard]] Duration time_recovery() const {
    std::fstream(fs::path(store_) / "store", std::ios::in | std::ios::out | std::ios::binary)
        .seekp(offsetof(shmq::format::StoreFile, durability) +
               offsetof(shmq::format::StoreDurability, boot))
        .write("old boot", sizeof(std::uint64_t));
    close(open_uncached());
    const Time start = Clock::now();
    const shmq::Stream stream = shmq::Store::open(store_).stream("bench");
    const Duration time = Clock::now() - start;
    if (stream.length() != entries_) throw std::runtime_error("recovery has lost entries");
    return time;
  }

 private:
  [[nodiscard]] int open_uncached() const {
    const std::string path = fs::path(store_) / "bench.stream";
    const auto file = static_cast<int>(checked(::open(path.c_str(), O_RDONLY), "open"));
    checked(fdatasync(file), "fdatasync");
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    return file;
  }

  DiskScratch scratch_;
  std::string store_ = scratch_ / "store";
  std::size_t entries_;
};

}  // namespace

Trial durable_add_trial(Syncing syncing, std::size_t writers) {
  const auto policy =
      syncing == Syncing::always ? shmq::SyncPolicy::always() : shmq::SyncPolicy::every(1s);
  return writers_trial(std::make_shared<DiskStore>(policy), writers);
}

Trial durable_xadd_trial(Syncing syncing, std::size_t writers) {
  const char* const appendfsync = syncing == Syncing::always ? "always" : "everysec";
  return writers_trial(std::make_shared<JournalingRedis>(appendfsync), writers);
}

Trial cold_read_trial(std::size_t bytes) {
  return [stream = shared_service<ColdStream>(bytes)](Duration /*length*/) {
    return Round{1000 * seconds(stream->time_reading())};
  };
}

Trial recovery_trial(std::size_t bytes) {
  return [stream = shared_service<ColdStream>(bytes)](Duration /*length*/) {
    return Round{1000 * seconds(stream->time_recovery())};
  };
}

}  // namespace bench
