// Runs a fuzz target without libFuzzer.
//
//   REPLAY COUNT [FILE...]    The files, then COUNT random inputs. $SHMQ_SEED chooses them.
//   REPLAY COUNT --write DIR  Only saves the random inputs, as a corpus for libFuzzer.
//
// An input that crashes or hangs is saved in the current directory.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <iostream>
#include <span>
#include <sstream>
#include <vector>

#include "fuzz/target.hpp"

namespace shmq::fuzz {
namespace {

constexpr unsigned seconds_per_input = 20;
constexpr int max_failures = 5;

struct Input {
  std::string name;
  std::string bytes;
};

Input read_input(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "the input can be read: " + path.native());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return {path.filename(), bytes.str()};
}

void save(const Input& input, const std::filesystem::path& path) {
  std::ofstream file(path, std::ios::binary);
  require(static_cast<bool>(file << input.bytes << std::flush), "the input can be saved");
}

// Runs the inputs from `next` on in a child, which advances `next`. Returns its wait status.
int run_from(const std::vector<Input>& inputs, std::size_t& next) {
  const pid_t child = ::fork();
  require(child >= 0, "fork works");
  if (child == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (; next < inputs.size(); ++next) {
      ::alarm(seconds_per_input);
      // Exactly as long as the input, so that AddressSanitizer sees a read past its end.
      const std::vector<std::uint8_t> bytes(inputs[next].bytes.begin(), inputs[next].bytes.end());
      LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
    }
    std::exit(0);
  }
  int status = 0;
  require(::waitpid(child, &status, 0) == child, "waitpid works");
  return status;
}

std::string fate(int status) {
  if (!WIFSIGNALED(status)) return "exit status " + std::to_string(WEXITSTATUS(status));
  return WTERMSIG(status) == SIGALRM ? "it hangs" : ::strsignal(WTERMSIG(status));
}

int count_failures(const std::vector<Input>& inputs) {
  void* const shared = ::mmap(nullptr, sizeof(std::size_t), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::string folder = "/dev/shm/shmq-replay-XXXXXX";
  require(shared != MAP_FAILED && ::mkdtemp(folder.data()) != nullptr, "there is shared memory");
  ::setenv("TMPDIR", folder.c_str(), 1);

  int failures = 0;
  for (auto& next = *static_cast<std::size_t*>(shared);
       next < inputs.size() && failures < max_failures; ++next) {
    const int status = run_from(inputs, next);
    if (status == 0) break;
    ++failures;
    if (next == inputs.size()) {
      std::cerr << "FAILED after the last input: " << fate(status) << '\n';
    } else {
      const auto path = std::filesystem::absolute("failed-" + inputs[next].name);
      save(inputs[next], path);
      std::cerr << "FAILED: " << fate(status) << "; the input is " << path << '\n';
    }
  }
  std::filesystem::remove_all(folder);
  return failures;
}

int run(std::size_t count, std::span<char*> arguments) {
  const char* const chosen = std::getenv("SHMQ_SEED");
  const std::uint64_t seed = chosen != nullptr ? std::stoull(chosen) : std::random_device()();
  std::cerr << "SHMQ_SEED=" << seed << '\n';
  const bool only_write = arguments.size() == 2 && arguments[0] == std::string_view("--write");

  std::vector<Input> inputs;
  if (!only_write) {
    for (const char* path : arguments) inputs.push_back(read_input(path));
  }
  std::mt19937_64 random(seed);
  for (std::size_t index = 0; index < count; ++index) {
    inputs.push_back({std::to_string(seed).append("-") + std::to_string(index), {}});
    inputs.back().bytes = random_input(random);
  }
  if (only_write) {
    for (const Input& input : inputs) save(input, std::filesystem::path(arguments[1]) / input.name);
    return 0;
  }
  if (count_failures(inputs) != 0) return 1;
  std::cerr << arguments.size() << " saved and " << count << " random inputs passed\n";
  return 0;
}

}  // namespace
}  // namespace shmq::fuzz

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "Usage: " << argv[0] << " COUNT [FILE... | --write DIR]\n";
    return 2;
  }
  return shmq::fuzz::run(std::stoul(argv[1]), {argv + 2, argv + argc});
}
