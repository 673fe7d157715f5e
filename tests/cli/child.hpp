// Running the real command, written as a user would write it in a shell.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace shmq::cli_test {

/// A temporary folder, in which children run with `$SHMQ_STORE` set to store().
class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] std::string store() const { return path_ / "store"; }

 private:
  std::filesystem::path path_;
};

struct Outcome {
  int status = 0;  ///< As a shell reports it.
  std::string out;
  std::string err;
};

struct CloseFile {
  void operator()(std::FILE* file) const noexcept { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// One process. It is killed if it outlives this object.
class Child {
 public:
  /// `command` is one simple shell command, and may have redirections.
  Child(const Sandbox& sandbox, const std::string& command);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const noexcept { return pid_; }

  /// Writes a line to its input and returns the next line of its output, without the newline.
  std::string ask(const std::string& line);
  /// Returns once it sleeps, which a single command does only when it blocks. Throws if it exits.
  void await_sleep() const;
  /// The letter that `ps` shows.
  [[nodiscard]] char state() const;
  /// Closes its input and waits for it to exit.
  Outcome finish();

 private:
  pid_t pid_ = 0;
  File in_;
  File out_;
  File err_;
};

/// Runs a command to its end with `input` as its standard input.
Outcome run(const Sandbox& sandbox, const std::string& command, std::string_view input = {});

}  // namespace shmq::cli_test
