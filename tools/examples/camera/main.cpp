// A camera that makes 60 frames of 6 MB a second, and a recorder that loses none of them. With
// viewer.py they fit a /dev/shm of 64 MiB, and each may be killed and started again at any time.
//
//   shmq_camera film STORE
//   shmq_camera record STORE DIRECTORY
#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>

#include <shmq/shmq.hpp>

namespace {

constexpr std::size_t height = 1080;
constexpr std::size_t row_bytes = std::size_t{1920} * 3;

// Six frames can wait for the recorder. The rest of the 64 MiB is for the frame that is being
// filled and for those that readers are looking at. Since the group exists from the start, no frame
// is reused before the recorder has acknowledged it.
shmq::Stream open_frames(const char* store) {
  return shmq::Store::open(store).stream("frames", {.capacity = 40 << 20, .groups = {"recorder"}});
}

// Stands in for the sensor: nine bands that grow brighter with each frame.
void expose(std::uint64_t number, std::span<std::byte> pixels) {
  for (std::size_t row = 0; row < height; ++row)
    std::memset(&pixels[row * row_bytes], static_cast<int>((number + row / 120) % 256), row_bytes);
}

std::uint64_t next_number(const shmq::Stream& frames) {
  const shmq::Batch last = frames.reverse_range({.count = 1});
  return last.empty() ? 0 : std::stoull(std::string(last.front()["number"])) + 1;
}

[[noreturn]] void film(const shmq::Stream& frames) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point due = Clock::now();
  for (std::uint64_t number = next_number(frames);; ++number) {
    const std::string text = std::to_string(number);
    shmq::Reservation frame =
        frames.reserve(height * row_bytes,
                       {.fields = {{"number", text}, {"dtype", "uint8"}, {"shape", "1080,1920,3"}},
                        .align = 4096,
                        .block = shmq::forever});
    expose(number, frame.bytes());
    frame.commit();
    due = std::max(due + std::chrono::nanoseconds(1'000'000'000 / 60), Clock::now());
    std::this_thread::sleep_until(due);
  }
}

// Writes NUMBER.runs: pairs of 64-bit words, a count and the value that repeats so often. A frame
// that comes again, because the last recorder died before its ack, only replaces its own file.
void save(const shmq::Entry& frame, const std::filesystem::path& directory) {
  const std::span words(reinterpret_cast<const std::uint64_t*>(frame.payload().data()),
                        frame.payload().size() / 8);
  const std::filesystem::path path =
      directory / std::to_string(std::stoull(std::string(frame["number"])));
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(path.native() + ".part", std::ios::binary);
  for (std::size_t start = 0, end = 0; start < words.size(); start = end) {
    while (end < words.size() && words[end] == words[start]) ++end;
    const std::array<std::uint64_t, 2> run{end - start, words[start]};
    file.write(reinterpret_cast<const char*>(run.data()), sizeof run);
  }
  file.close();
  std::filesystem::rename(path.native() + ".part", path.native() + ".runs");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string role = argc > 1 ? argv[1] : "";
  if (role == "film" && argc == 3) film(open_frames(argv[2]));
  if (role != "record" || argc != 4) {
    std::cerr << "usage: shmq_camera film STORE | shmq_camera record STORE DIRECTORY\n";
    return 2;
  }
  const std::filesystem::path directory = argv[3];
  std::filesystem::create_directories(directory);
  const auto report = [](const shmq::WorkerEvent& event) {
    std::cerr << "frame " << event.id << " is not saved: " << event.error << '\n';
  };
  shmq::Worker(open_frames(argv[2]).group("recorder"),
               [&](const shmq::Entry& frame) { save(frame, directory); },
               {.max_deliveries = shmq::Entry::max_deliveries, .on_event = report})
      .run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
