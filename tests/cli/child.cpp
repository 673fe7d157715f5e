#include "child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace shmq::cli_test {
namespace {

void check(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

/// The reading end, then the writing end.
std::pair<File, File> make_pipe() {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC) == 0, "pipe2");
  return {File(fdopen(ends[0], "r")), File(fdopen(ends[1], "w"))};
}

std::string read_until(std::FILE* file, int end) {
  std::string text;
  for (int byte = 0; (byte = getc_unlocked(file)) != EOF && byte != end;) {
    text += static_cast<char>(byte);
  }
  return text;
}

std::pair<std::string, char> name_and_state(pid_t pid) {
  std::string name;
  char state = 'Z';
  std::ifstream("/proc/" + std::to_string(pid) + "/stat") >> pid >> name >> state;
  return {name, state};
}

}  // namespace

Sandbox::Sandbox() {
  std::string name = std::filesystem::temp_directory_path() / "shmq-cli-XXXXXX";
  check(mkdtemp(name.data()) != nullptr, "mkdtemp");
  path_ = name;
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Child::Child(const Sandbox& sandbox, const std::string& command) : err_(std::tmpfile()) {
  check(err_ != nullptr, "tmpfile");
  File its_in;
  File its_out;
  std::tie(its_in, in_) = make_pipe();
  std::tie(out_, its_out) = make_pipe();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, sandbox.path().c_str());
  posix_spawn_file_actions_adddup2(&actions, fileno(its_in.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(its_out.get()), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(err_.get()), STDERR_FILENO);
  std::array<std::string, 5> words{"/bin/sh", "-c",
                                   R"(export PATH="$0:$PATH" SHMQ_STORE="$1"; exec )" + command,
                                   SHMQ_CLI_DIR, sandbox.store()};
  std::array<char*, 6> argv{};
  for (std::size_t i = 0; i < words.size(); ++i) argv.at(i) = words.at(i).data();
  const int error = posix_spawn(&pid_, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "posix_spawn");
}

Child::~Child() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Child::ask(const std::string& line) {
  check(std::fprintf(in_.get(), "%s\n", line.c_str()) > 0 && std::fflush(in_.get()) == 0, "write");
  return read_until(out_.get(), '\n');
}

void Child::await_sleep() const {
  while (true) {
    const auto [name, state] = name_and_state(pid_);
    if (name == "(shmq)" && state == 'S') return;
    if (state == 'Z') throw std::runtime_error("the command ended without blocking");
    usleep(1000);
  }
}

char Child::state() const { return name_and_state(pid_).second; }

Outcome Child::finish() {
  in_.reset();
  Outcome outcome;
  outcome.out = read_until(out_.get(), EOF);
  int status = 0;
  check(waitpid(std::exchange(pid_, 0), &status, 0) > 0, "waitpid");
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  std::rewind(err_.get());
  outcome.err = read_until(err_.get(), EOF);
  return outcome;
}

Outcome run(const Sandbox& sandbox, const std::string& command, std::string_view input) {
  std::ofstream(sandbox.path() / "input") << input;
  return Child(sandbox, "< input " + command).finish();
}

}  // namespace shmq::cli_test
