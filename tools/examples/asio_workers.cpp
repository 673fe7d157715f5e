// Serves many streams from a Boost.Asio event loop, on one thread.
//
//   shmq_asio_example STORE COUNT STREAM...
//
// It prints and acknowledges entries as the group "printers", and ends after COUNT of them.
#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include <shmq/shmq.hpp>

namespace asio = boost::asio;

namespace {

class Printer {
 public:
  Printer(asio::io_context& loop, const shmq::Store& store, std::span<char*> streams,
          std::size_t count)
      : left_(count), watched_(loop) {
    for (const char* name : streams) {
      selector_.add(consumers_.emplace_back(store.stream(name).group("printers").consumer("asio")));
    }
    watched_.assign(selector_.descriptor());
    watch();
  }
  Printer(const Printer&) = delete;
  Printer& operator=(const Printer&) = delete;
  ~Printer() { watched_.release(); }  // The descriptor is the selector's to close.

 private:
  void watch() {
    if (left_ == 0) return;
    watched_.async_wait(asio::posix::stream_descriptor::wait_read, [this](const auto& error) {
      if (error) return;
      for (const std::size_t member : selector_.wait({})) print(member);
      watch();
    });
  }

  void print(std::size_t member) {
    if (left_ == 0) return;
    const shmq::Batch batch = consumers_[member].read({.count = std::min<std::size_t>(left_, 64)});
    for (const shmq::Entry& entry : batch) std::cout << member << ' ' << entry.id() << std::endl;
    consumers_[member].ack(batch);
    left_ -= batch.size();
  }

  std::size_t left_;
  std::vector<shmq::Consumer> consumers_;
  shmq::Selector selector_;
  asio::posix::stream_descriptor watched_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::span arguments(argv, static_cast<std::size_t>(argc));
  if (arguments.size() < 4) {
    std::cerr << "usage: shmq_asio_example STORE COUNT STREAM...\n";
    return 2;
  }
  asio::io_context loop;
  Printer printer(loop, shmq::Store::open(arguments[1]), arguments.subspan(3),
                  std::stoul(arguments[2]));
  loop.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
